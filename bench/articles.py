"""Help articles: how quick they are to import and search, and how often search is right.

`python -m bench.articles [PAGES...]` times made-up pages: five sections of 80 words each, drawn by
Zipf's law from 50,000 words.

`python -m bench.articles DIR` asks the model-written, model-labelled questions of
article_questions.tsv. DIR has a folder of HTML for each site: `debian-faq`, the English pages of
that Debian package; `gnome-help` and `gnome-help-zh`, from gnome-user-docs 43 by `yelp-build html`.
With a provider set, search uses its embeddings too.
"""

import asyncio
import csv
import random
import statistics
import string
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import accumulate, groupby
from pathlib import Path
from typing import Any

from frugal.cost.meter import Payer
from frugal.files.importing import ImportJob
from frugal.knowledge.base import KnowledgeBase
from frugal.knowledge.importing import import_docs
from frugal.messages import to_json
from frugal.models.client import Models
from frugal.settings import Settings
from frugal.storage.database import Database

VOCABULARY = 50_000
QUERIES = 200
FORMATS = {"md": "## {}\n\n{}\n\n", "html": "<h2>{}</h2><p>{}</p>\n"}


def run(pages: int, suffix: str) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as home:
        return asyncio.run(_measure(Path(home), pages, suffix))


async def _measure(home: Path, pages: int, suffix: str) -> dict[str, Any]:
    folder, settings = home / "help", Settings(home=home)
    queries = _write(folder, pages, suffix)
    db = Database(settings.database)
    knowledge = KnowledgeBase(db, Models(settings, db), "bench", settings.context.window)
    await knowledge.load("s")
    row: dict[str, Any] = {"pages": pages, "format": suffix}

    @contextmanager
    def timed(name: str) -> Iterator[None]:
        start = time.process_time()
        yield
        row[name] = round(time.process_time() - start, 2)

    with timed("import_s"):
        import_docs(db, ImportJob("s", folder))
    with timed("unchanged_import_s"):
        import_docs(db, ImportJob("s", folder))
    (folder / f"new.{suffix}").write_text(FORMATS[suffix].format("New", "One more page."))
    with timed("one_more_page_s"):
        import_docs(db, ImportJob("s", folder))
    with timed("first_search_s"):
        await knowledge.load("s")
        await knowledge.find("s", "page", None)
    seconds, found = [], 0
    for query, text in queries:
        start = time.process_time()
        rows = (await knowledge.find("s", query, None, is_guess=True)).rows
        seconds.append(time.process_time() - start)
        found += any(each["text"] == text for each in rows)
    db.close()
    p95 = statistics.quantiles(seconds, n=20)[-1]
    return row | {"search_p95_ms": round(1000 * p95, 1), "found": found / len(queries)}


def _write(folder: Path, pages: int, suffix: str) -> list[tuple[str, str]]:
    """Gives queries, each of eight words from one section, with that section's text."""
    chance, queries = random.Random(0), []
    words = [
        "".join(chance.choices(string.ascii_lowercase, k=chance.randint(2, 10)))
        for _ in range(VOCABULARY)
    ]
    weights = list(accumulate(1 / rank for rank in range(1, VOCABULARY + 1)))
    folder.mkdir()
    for page in range(pages):
        sections = [chance.choices(words, cum_weights=weights, k=80) for _ in range(5)]
        text = "".join(FORMATS[suffix].format(" ".join(s[:3]), " ".join(s)) for s in sections)
        (folder / f"{page}.{suffix}").write_text(text)
        queries.append((" ".join(chance.sample(sections[0], 8)), " ".join(sections[0])))
    return queries[:QUERIES]


async def found_in(sites: Path, home: Path, only: str = "") -> list[dict[str, Any]]:
    """For each set, the share of questions whose section is fetched before the first model call."""
    settings = Settings(home=home)
    db, results = Database(settings.database), []
    knowledge = KnowledgeBase(db, Models(settings, db), "bench", settings.context.window)
    with Path(__file__).with_name("article_questions.tsv").open(encoding="utf-8") as file:
        asked = sorted(csv.DictReader(file, delimiter="\t"), key=lambda each: each["set"])
    for name, questions in groupby(asked, lambda each: each["set"]):
        if only not in name:
            continue
        site, hits, sizes = name.partition(",")[0], [], []
        import_docs(db, ImportJob(site, sites / site))
        await knowledge.load(site)
        await knowledge.embed(site)
        for each in questions:
            _, rows = await knowledge.find(site, each["question"], Payer(site, ""), is_guess=True)
            sources = " > ".join(["", *(row["source"] for row in rows)])
            # A heading's number must not match inside a longer one.
            headings = (f"> {h} " if h.endswith(".") else h for h in each["heading"].split("|"))
            hits.append(any(heading in sources for heading in headings))
            sizes.append(len(to_json(rows).encode()))
        found, size = round(statistics.mean(hits), 3), round(statistics.mean(sizes))
        results.append({"set": name, "asked": len(hits), "found": found, "bytes": size})
    db.close()
    return results


if __name__ == "__main__":
    if sys.argv[1:] and Path(sys.argv[1]).is_dir():
        with tempfile.TemporaryDirectory() as scratch:
            print(*map(to_json, asyncio.run(found_in(Path(sys.argv[1]), Path(scratch)))), sep="\n")
    else:
        for size in map(int, sys.argv[1:] or (100, 10_000)):
            for kind in FORMATS:
                print(to_json(run(size, kind)), flush=True)
