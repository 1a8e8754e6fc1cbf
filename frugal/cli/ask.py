"""`frugal ask`: a file of independent questions, several to a model call."""

import asyncio
import secrets
from functools import partial
from typing import Annotated

import typer
from pydantic import BaseModel, Field

from frugal.answers.citations import Shown, written_out
from frugal.cli.options import AsJson, DomainName, Shop, open_kit, read_lines, synchronous
from frugal.cli.output import dollars, note, print_result
from frugal.cost import meter
from frugal.errors import FrugalError
from frugal.kit import Kit
from frugal.knowledge.index import Row
from frugal.models.errors import BadOutput
from frugal.session import Session
from frugal.turn.arrival import masked

CALLS_AT_ONCE = 8
TOTALS = "{model_calls} model calls: {input_tokens:,} tokens in, {output_tokens:,} out"
NO_TOOLS = (
    "Here you have no tools. Answer from the policy and the entries under each question, and say"
    " so where they do not tell."
)


class Answer(BaseModel):
    answer: str = Field(pattern=r"\S")


@synchronous
async def ask(
    file: Annotated[typer.FileBinaryRead, typer.Argument(help="A question a line; - for stdin.")],
    shop: Shop = "sample",
    domain: DomainName = "",
    as_json: AsJson = False,
) -> None:
    """Answer a file of questions from the policy, FAQ and articles, several to a model call."""
    async with open_kit(domain) as kit:
        questions = _questions(read_lines(file), kit.settings.max_message_chars)
        kit.prepare(shop)
        await kit.knowledge.load(shop)
        if kit.models.is_stand_in:
            note("No provider is set, so the stand-in answers. It only echoes each question.")
        who, thread = kit.identity(shop, None), f"ask-{secrets.token_hex(4)}"
        spent: meter.Meter = {}
        answered, step = 0, kit.settings.batch.size * CALLS_AT_ONCE
        try:
            for part in (questions[at : at + step] for at in range(0, len(questions), step)):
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
            note(f"{answered} of {len(questions)} questions answered in {cost}")
    if failed := len(questions) - answered:
        raise FrugalError(f"{failed} of the questions got no valid answer. Ask those again.")


def _questions(lines: list[str], longest: int) -> list[str]:
    for number, line in enumerate(lines, 1):
        if len(line) > longest:
            raise FrugalError(f"Line {number} is over {longest:,} characters. Shorten it.")
    if not any(lines):
        raise FrugalError("The file has no questions. Write one on each line.")
    return list(filter(None, lines))


async def _look_up(kit: Kit, session: Session, question: str) -> tuple[str, list[Row]]:
    """The question as a model may read it, and the entries that bear on it."""
    who, payer = session.who, session.payer
    question = await masked(kit, who, session.thread, question)
    payer.tier = "cheap"
    return question, await kit.knowledge.search(who.shop, question, payer, is_guess=True)


async def _answer(kit: Kit, session: Session, found: tuple[str, list[Row]]) -> str:
    (question, rows), shop = found, session.who.shop
    system = f"{kit.system(shop)}\n{NO_TOOLS}"
    text = "\n".join([question, *(" | ".join(row.values()) for row in rows)])
    # The questions are all here, so a batch has nothing to wait for.
    reply = await kit.batcher.ask(session.thread, system, text, Answer, session.payer, seconds=0)
    entries, sections = kit.knowledge.loaded(shop).entries, [r for r in rows if "source" in r]
    return written_out(reply.answer, entries, session, Shown(sections, sections, question))


def _print(question: str, result: str | BaseException, as_json: bool) -> None:
    answer, error = (result, None) if isinstance(result, str) else (None, str(result))
    text = f"> {question}\n{answer or f'No answer: {error}'}\n"
    print_result({"question": question, "answer": answer, "error": error}, text, as_json)
