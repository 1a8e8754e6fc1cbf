"""How often the FAQ answers with no model, how rightly, and how often the model sees the entry.

Search was tuned on sofmattress alone. curekart and the model-written shops were set aside.
"""

import asyncio
import csv
import random
import tempfile
import time
import tomllib
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from frugal.cost.meter import Payer
from frugal.knowledge import faq
from frugal.knowledge.base import KnowledgeBase
from frugal.models.client import Models
from frugal.settings import Settings
from frugal.storage.database import Database

# A question and its answer. Among asked messages, "" means that any answer is wrong.
Pairs = list[tuple[str, str]]
DRAWS = 5
NO_ROOM = 0  # a window in which no list fits, to measure search as a large FAQ depends on it


def run(data: Path | None) -> list[dict[str, Any]]:
    """With FRUGAL_EMBEDDING_MODEL set, "not listed" is words and embeddings together."""
    with tempfile.TemporaryDirectory() as home:
        return asyncio.run(_run(data, Settings(home=Path(home))))


async def _run(data: Path | None, settings: Settings) -> list[dict[str, Any]]:
    db, cases = Database(settings.database), []
    models, window = Models(settings, db), settings.context.window
    for name, pairs, asked in written_shops(data):
        chance, single = random.Random(0), []
        for _ in range(DRAWS):
            last = {answer: question for question, answer in chance.sample(pairs, len(pairs))}
            single.append([(question, answer) for answer, question in last.items()])
        for case, faqs, room in (
            (name, [pairs], window),
            (f"{name}, one question an answer", single, window),
            (f"{name}, one question an answer, not listed", single, NO_ROOM),
        ):
            knowledge = KnowledgeBase(db, models, "bench", room)
            cases.append({"case": case} | await _measure(db, knowledge, faqs, asked))
    await models.aclose()
    db.close()
    return cases


async def _measure(
    db: Database, knowledge: KnowledgeBase, faqs: list[Pairs], asked: Pairs
) -> dict[str, Any]:
    n: Counter[str] = Counter()
    start = time.process_time()
    for pairs in faqs:
        await db.run(faq.replace, "s", pairs)
        loaded = await knowledge.load("s")
        questions = {answer: question for question, answer in reversed(pairs)}
        for message, label in asked:
            canned = loaded.entries.answer(message)
            rows = (await knowledge.find("s", message, Payer("s", "t"), is_guess=True)).rows
            n.update(asked=1, canned=int(canned is not None), right=int(canned == label))
            n.update(rows=len(rows))
            if label in questions:
                is_found = any(row["answer"] == label for row in rows)
                is_listed = " ".join(questions[label].split()) in loaded.prompt
                n.update(answerable=1, found=int(is_found), seen=int(is_found or is_listed))
    return {
        "asked": n["asked"],
        "canned": n["canned"],
        "canned_right": n["right"],
        "question_or_answer_seen": round(n["seen"] / n["answerable"], 3),
        "answer_seen": round(n["found"] / n["answerable"], 3),
        "entries_fetched": round(n["rows"] / n["asked"], 2),
        "prompt_bytes": len(loaded.prompt.encode()),
        "cpu_ms": round(1000 * (time.process_time() - start) / n["asked"], 3),
    }


def written_shops(data: Path | None) -> Iterator[tuple[str, Pairs, Pairs]]:
    for file in sorted(data.glob("faq/*-faq.csv")) if data else ():
        name = file.name.removesuffix("-faq.csv")
        yield name, _read(file), _read(file.with_name(f"{name}-asked.csv"))
    written = Path(__file__).with_name("faq_shops.toml").read_text("utf-8")
    for name, shop in tomllib.loads(written).items():
        faq, asked = (
            [
                (text, label)
                for label, both in shop["answers"].items()
                for text in both[n].split("|")
            ]
            for n in (0, 1)
        )
        yield name, faq, asked + [(text, "") for text in shop["other"].split("|")]


def _read(file: Path) -> Pairs:
    with file.open(encoding="utf-8-sig", newline="") as lines:
        return [(row["question"], row["answer"]) for row in csv.DictReader(lines)]
