"""`frugal route` and `frugal ask`: a file of independent questions, one on each line."""

import asyncio
import io
import secrets
from collections import Counter
from functools import partial
from typing import IO, Annotated, Any

import typer
from langchain_core.utils.iter import batch_iterate
from pydantic import BaseModel, Field

from frugal.answers import triage
from frugal.answers.citations import Shown, written_out
from frugal.cli.options import AsJson, Customer, DomainName, Shop, open_kit, synchronous
from frugal.cli.output import dollars, note, print_result
from frugal.cost import meter
from frugal.domain import Answer
from frugal.errors import FrugalError
from frugal.files.grids import decode
from frugal.kit import Kit
from frugal.knowledge.index import Row
from frugal.models.errors import BadOutput
from frugal.routing.tiers import ROUTING_OFF, choose_tier
from frugal.session import Session
from frugal.turn.arrival import masked
from frugal.turn.read_ahead import search_faq

File = Annotated[typer.FileBinaryRead, typer.Argument(help="A question a line; - for stdin.")]

MAX_BYTES = 16 << 20
CALLS_AT_ONCE = 8
TOTALS = "{model_calls} model calls: {input_tokens:,} tokens in, {output_tokens:,} out"
NO_TOOLS = (
    "Here you have no tools. Answer from the policy and the entries under each question, and say"
    " so where they do not tell."
)


class Written(BaseModel):
    answer: str = Field(pattern=r"\S")


def _read(file: IO[bytes]) -> dict[int, str]:
    """The questions, by the numbers of their lines."""
    if len(data := file.read(MAX_BYTES + 1)) > MAX_BYTES:
        raise FrugalError(f"The file is over {MAX_BYTES >> 20} MB. Split it.")
    try:
        lines = io.StringIO(decode(data), newline=None)
    except ValueError:
        raise FrugalError("The input is not text. Save it as UTF-8, a message a line.") from None
    return {number: line.strip() for number, line in enumerate(lines, 1) if line.strip()}


@synchronous
async def route(
    file: File = "-",  # type: ignore[assignment]
    shop: Shop = "sample",
    customer: Customer = None,
    domain: DomainName = "",
    as_json: AsJson = False,
) -> None:
    """Show which tier would take each message, and why. Each line is a new conversation."""
    questions, shares = _read(file), Counter[str]()
    async with open_kit(domain) as kit:
        kit.prepare(shop)
        await kit.knowledge.load(shop)
        for text in questions.values():
            row = await _decide(kit, kit.session(kit.identity(shop, customer), "", text), text)
            shares[row["tier"]] += 1
            cells = [row["tier"], row["reason"], text, row["answer"] or ""]
            print_result(row, "\t".join(" ".join(cell.split()) for cell in cells).rstrip(), as_json)
    parts = [f"{tier} {n} ({n / shares.total():.1%})" for tier, n in shares.most_common()]
    note(f"{shares.total()} messages: {', '.join(parts)}" if parts else "No messages.")


async def _decide(kit: Kit, session: Session, text: str) -> dict[str, Any]:
    reply = None
    if len(text) > kit.settings.max_message_chars:
        tier, reason = "none", f"longer than {kit.settings.max_message_chars} characters"
    elif kit.rules.says("wants_person", text):
        tier, reason, reply = "lookup", "the customer asked for a person", session.say("handed_off")
    elif isinstance(answer := await triage.free_answer(kit, session, text), Answer):
        tier, reason, reply = answer.tier, answer.reason, answer.text
    else:
        choice = choose_tier(kit.rules, text, kit.models.has)
        choice = ROUTING_OFF if "routing" in kit.settings.without else choice
        tier, reason = choice.tier, choice.reason
        if "prefetch" not in kit.settings.without:
            await search_faq(kit, session, text, tier, payer=None)
    fetched = [m["meta"]["tool"] for m in session.conversation.pending if m["role"] == "tool"]
    return {"tier": tier, "reason": reason, "answer": reply, "fetched": fetched, "message": text}


@synchronous
async def ask(
    file: File, shop: Shop = "sample", domain: DomainName = "", as_json: AsJson = False
) -> None:
    """Answer a file of questions from the policy, FAQ and articles, several to a model call."""
    if not (lines := _read(file)):
        raise FrugalError("The file has no questions. Write one on each line.")
    async with open_kit(domain) as kit:
        for number, line in lines.items():
            if len(line) > (longest := kit.settings.max_message_chars):
                raise FrugalError(f"Line {number} is over {longest:,} characters. Shorten it.")
        kit.prepare(shop)
        await kit.knowledge.load(shop)
        if kit.models.is_stand_in:
            note("No provider is set, so the stand-in answers. It only echoes each question.")
        who, thread = kit.identity(shop, None), f"ask-{secrets.token_hex(4)}"
        spent: meter.Meter = {}
        answered = 0
        try:
            for part in batch_iterate(kit.settings.batch.size * CALLS_AT_ONCE, lines.values()):
                sessions = [kit.session(who, thread, question) for question in part]
                found = await asyncio.gather(*map(partial(_look_up, kit), sessions, part))
                asked = map(partial(_answer, kit), sessions, found)
                results = await asyncio.gather(*asked, return_exceptions=True)
                for question, session, result in zip(part, sessions, results, strict=True):
                    _print(question, result, as_json)
                    spent = meter.add(spent, session.payer.meter)
                    answered += isinstance(result, str)
                for result in results:
                    if not isinstance(result, str | BadOutput):
                        raise result  # the rest would fail too
        finally:
            total = meter.totals(spent)
            cost = f"{TOTALS.format_map(total)}, {dollars(total['usd'])}"
            note(f"{answered} of {len(lines)} questions answered in {cost}")
    if failed := len(lines) - answered:
        raise FrugalError(f"{failed} of the questions got no valid answer. Ask those again.")


async def _look_up(kit: Kit, session: Session, question: str) -> tuple[str, list[Row]]:
    """The question as a model may read it, and the entries that bear on it."""
    who, payer = session.who, session.payer
    question = await masked(kit, who, session.thread, question)
    payer.tier = "cheap"
    return question, (await kit.knowledge.find(who.shop, question, payer, is_guess=True)).rows


async def _answer(kit: Kit, session: Session, found: tuple[str, list[Row]]) -> str:
    (question, rows), shop = found, session.who.shop
    system = f"{kit.system(shop)}\n{NO_TOOLS}"
    text = "\n".join([question, *(" | ".join(row.values()) for row in rows)])
    # The questions are all here, so a batch has nothing to wait for.
    reply = await kit.batcher.ask(session.thread, system, text, Written, session.payer, seconds=0)
    entries, sections = kit.knowledge.loaded(shop).entries, [r for r in rows if "source" in r]
    return written_out(reply.answer, entries, session, Shown(sections, sections, question))


def _print(question: str, result: str | BaseException, as_json: bool) -> None:
    answer, error = (result, None) if isinstance(result, str) else (None, str(result))
    text = f"> {question}\n{answer or f'No answer: {error}'}\n"
    print_result({"question": question, "answer": answer, "error": error}, text, as_json)
