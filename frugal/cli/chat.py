"""`frugal chat`: interactive, one-shot or piped."""

import asyncio
import secrets
import sys
from collections.abc import Iterator
from contextlib import AsyncExitStack
from typing import Annotated, Any

import typer

from frugal.cli.options import AsJson, Customer, DomainName, Shop
from frugal.cli.output import dollars, note, print_json, print_text, printable
from frugal.errors import FrugalError
from frugal.session import Identity
from frugal.settings import load_settings
from frugal.turn.local import Agent, open_agent

Report = dict[str, Any]

STAND_IN = (
    "No provider is set, so a rule-based stand-in answers. It is not a language model, and its "
    "costs are simulated. Set OPENAI_API_KEY in .env for a real one."
)
COUNTS = "model_calls", "input_tokens", "cached_tokens", "output_tokens"
SPENT = "{model_calls} calls, {input_tokens:,} in ({cached_tokens:,} cached), {output_tokens:,} out"
REFUSED = {"reply": "", "tier": "none", "pending": None, "usd": 0} | dict.fromkeys(COUNTS, 0)


def chat(
    message: Annotated[str | None, typer.Argument(help="Or a message a line, on stdin.")] = None,
    thread: Annotated[str | None, typer.Option(help="Name a thread, or go on with one.")] = None,
    customer: Customer = None,
    shop: Shop = "sample",
    domain: DomainName = "",
    as_json: AsJson = False,
) -> None:
    """Talk to the agent."""
    settings, thread, failed = load_settings(), thread or secrets.token_hex(4), False
    # Input is read between runs of the loop, so that Ctrl-C works at the prompt.
    with asyncio.Runner() as loop:
        stack = AsyncExitStack()
        try:
            agent = loop.run(stack.enter_async_context(open_agent(settings, domain)))
            who = agent.kit.identity(shop, customer)
            agent.kit.toolbox.start()  # its servers start while the first message is typed
            agent.kit.prepare(shop)
            if agent.kit.models.is_stand_in:
                note(STAND_IN)
            for text in _lines() if message is None else [message]:
                report = loop.run(_turn(agent, text, who, thread, as_json))
                if report["error"]:
                    failed |= report["tier"] == "none" and report.get("reason") != "over_budget"
                    typer.echo(printable(f"frugal: {report['error']}"), err=True)
        finally:
            loop.run(stack.aclose())
    raise typer.Exit(failed)


def _lines() -> Iterator[str]:
    lines = typer.get_text_stream("stdin", encoding="utf-8-sig")
    try:
        while True:
            if sys.stdin.isatty():
                typer.echo("> ", nl=False, err=True)
            if not (line := lines.readline()):
                return
            if line.strip():
                yield line.strip()
    except UnicodeDecodeError:
        raise FrugalError("The input is not UTF-8 text. Save or convert it as UTF-8.") from None


async def _turn(agent: Agent, text: str, who: Identity, thread: str, as_json: bool) -> Report:
    streamed: list[str] = []  # the id of each piece's message

    def stream(message_id: str, piece: str) -> None:
        is_next_message = streamed and streamed[-1] != message_id
        print_text(f"\n{piece}" if is_next_message else piece, end="")
        streamed.append(message_id)

    is_live = sys.stdout.isatty() and not as_json
    try:
        report = await agent.chat(text, who, thread, stream if is_live else None)
    except FrugalError as refusal:
        report = REFUSED | {"error": str(refusal)}
    if as_json:
        print_json(report)
    elif streamed:
        print(flush=True)
    elif said := "\n".join(filter(None, [*report.get("notices", ()), report["reply"]])):
        print_text(said)
    if "full" in report:
        note(f"[{cost_line(report)}; thread {thread}]")
    return report


def cost_line(report: Report) -> str:
    money = f"{dollars(report['usd'])}, full history about {dollars(report['full']['usd'])}"
    spent = SPENT.format_map(report) + ", estimated" * bool(report["estimated"])
    waiting = f"; approval {report['pending']['id']} waits" if report["pending"] else ""
    return f"{report['tier']}: {report['reason']}; {spent}; {money}{waiting}"
