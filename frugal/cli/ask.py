"""`frugal ask`: a file of independent questions, several to a model call."""

from itertools import starmap
from typing import TYPE_CHECKING, Annotated

import typer

from frugal.cli.options import (
    AsJson,
    DomainName,
    Shop,
    dollars,
    note,
    print_json,
    printable,
    read_lines,
)
from frugal.errors import FrugalError

if TYPE_CHECKING:
    from frugal.kit import Kit
    from frugal.session import Session

commands = typer.Typer()

CALLS_AT_ONCE = 8
NO_TOOLS = (
    "Here you have no tools. Answer from the policy and the entries under each question, and say"
    " so where they do not tell."
)


@commands.command()
def ask(
    file: Annotated[
        typer.FileBinaryRead, typer.Argument(help="A question a line; - is standard input.")
    ],
    shop: Shop = "sample",
    domain: DomainName = "",
    as_json: AsJson = False,
) -> None:
    """Answer a file of questions from the policy, FAQ and articles, several to a model call."""
    import asyncio

    from frugal.kit import Kit
    from frugal.settings import load_settings

    settings = load_settings()
    questions = _questions(read_lines(file), settings.max_message_chars)
    kit = Kit(settings, domain)
    kit.prepare(shop)
    if kit.models.is_stand_in:
        note("No provider is set, so the stand-in answers. It only echoes each question.")
    if failed := asyncio.run(_answer_all(kit, shop, questions, as_json)):
        raise FrugalError(f"{failed} of the questions got no valid answer. Ask those again.")


def _questions(lines: list[str], longest: int) -> list[str]:
    for number, line in enumerate(lines, 1):
        if len(line) > longest:
            raise FrugalError(f"Line {number} is over {longest:,} characters. Shorten it.")
    if not any(lines):
        raise FrugalError("The file has no questions. Write one on each line.")
    return list(filter(None, lines))


async def _answer_all(kit: "Kit", shop: str, questions: list[str], as_json: bool) -> int:
    """Prints in the file's order, and returns how many failed."""
    import asyncio
    import secrets

    from pydantic import BaseModel, Field

    from frugal.answers.citations import Shown, written_out
    from frugal.cost import meter
    from frugal.models.errors import BadOutput
    from frugal.turn.arrival import masked

    class Answer(BaseModel):
        answer: str = Field(pattern=r"\S")

    entries = (await kit.knowledge.load(shop)).entries
    instructions, thread = f"{kit.system(shop)}\n{NO_TOOLS}", f"ask-{secrets.token_hex(4)}"
    spent: meter.Meter = {}
    answered = failed = 0

    async def look_up(question: str) -> tuple[str, "Session", list[dict[str, str]]]:
        session = kit.session(kit.identity(shop, None), thread, question)
        question = await masked(kit, session.who, thread, question)
        session.payer.tier = "cheap"
        rows = await kit.knowledge.search(shop, question, session.payer, is_guess=True)
        return question, session, rows

    async def answer(question: str, session: "Session", rows: list[dict[str, str]]) -> str:
        nonlocal spent
        text = "\n".join([question, *(" | ".join(row.values()) for row in rows)])
        try:
            # The questions are all here, so a batch has nothing to wait for.
            reply = await kit.batcher.ask(
                thread, instructions, text, Answer, session.payer, seconds=0
            )
        finally:
            spent = meter.add(spent, session.payer.meter)
        sections = [row for row in rows if "source" in row]
        return written_out(reply.answer, entries, session, Shown(sections, sections, question))

    step = kit.settings.batch.size * CALLS_AT_ONCE
    try:
        for start in range(0, len(questions), step):
            part = questions[start : start + step]
            found = await asyncio.gather(*map(look_up, part))
            results = await asyncio.gather(*starmap(answer, found), return_exceptions=True)
            for question, result in zip(part, results, strict=True):
                _print(question, result, as_json)
            errors = [each for each in results if not isinstance(each, str)]
            answered, failed = answered + len(part) - len(errors), failed + len(errors)
            for error in errors:
                if not isinstance(error, BadOutput):
                    raise error  # the rest would fail too
    finally:
        await kit.aclose()
        total = meter.totals(spent)
        note(
            f"{answered} of {len(questions)} questions answered in {total['model_calls']} model "
            f"calls: {total['input_tokens']:,} tokens in, {total['output_tokens']:,} out, "
            f"{dollars(total['usd'])}"
        )
    return failed


def _print(question: str, result: str | BaseException, as_json: bool) -> None:
    answer, error = (result, None) if isinstance(result, str) else (None, str(result))
    if as_json:
        print_json({"question": question, "answer": answer, "error": error})
    else:
        print(printable(f"> {question}\n{answer or f'No answer: {error}'}\n"), flush=True)
