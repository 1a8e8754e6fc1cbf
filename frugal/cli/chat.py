"""A conversation in the terminal: `frugal chat` is typed or piped, and `frugal demo` scripted."""

import asyncio
import secrets
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import AsyncExitStack
from itertools import pairwise
from typing import Annotated, Any

import typer

from frugal.cache import cache
from frugal.cli.options import AsJson, Customer, DomainName, Shop, synchronous
from frugal.cli.output import dollars, note, print_json, print_text, printable
from frugal.context import tokens
from frugal.cost import savings
from frugal.errors import FrugalError
from frugal.evals.scratch import Dialogue, scratch_agent
from frugal.models import endpoints
from frugal.session import Identity
from frugal.settings import SAMPLE_SHOP, load_settings
from frugal.settings.models import Budget
from frugal.turn.accounting import as_written
from frugal.turn.local import Agent, open_agent

Live = Annotated[bool, typer.Option("--live", help="Use your provider, which costs money.")]
Report = dict[str, Any]

STAND_IN = (
    "No provider is set, so a rule-based stand-in answers. It is not a language model, and its "
    "costs are simulated. Set OPENAI_API_KEY in .env for a real one."
)
COUNTS = "model_calls", "input_tokens", "cached_tokens", "output_tokens"
SPENT = "{model_calls} calls, {input_tokens:,} in ({cached_tokens:,} cached), {output_tokens:,} out"
REFUSED = {"reply": "", "tier": "none", "pending": None, "usd": 0} | dict.fromkeys(COUNTS, 0)
DEMO_STAND_IN = (
    "A rule-based stand-in answers, not a language model. Nothing is spent: the bills are "
    "simulated at list prices, and say nothing of answer quality. --live uses your provider."
)
LAYERS = {
    "free": "answers that needed no model",
    "cache": "the answer cache",
    "prefetch": "fetching before the model asks",
    "schemas": "holding back tool schemas",
    "context": "shrinking and folding, net",
}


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
        note(f"[{_cost_line(report)}; thread {thread}]")
    return report


def _cost_line(report: Report) -> str:
    money = f"{dollars(report['usd'])}, full history about {dollars(report['full']['usd'])}"
    spent = SPENT.format_map(report) + ", estimated" * bool(report["estimated"])
    waiting = f"; approval {report['pending']['id']} waits" if report["pending"] else ""
    return f"{report['tier']}: {report['reason']}; {spent}; {money}{waiting}"


@synchronous
async def demo(domain: DomainName = "", live: Live = False, as_json: AsJson = False) -> None:
    """Play a conversation on sample data, and show what it costs."""
    settings = load_settings()
    apart: dict[str, Any] = {"shops": {}, "domains": {}}
    if not live:  # simulated spending must not set off a real alert either
        models = settings.models.model_copy(update={"provider": endpoints.STAND_IN})
        apart |= {"models": models, "budget": Budget()}
    async with scratch_agent(settings.model_copy(update=apart), domain) as agent:
        kit, turns, before = agent.kit, [], Counter[str]()
        if kit.domain.demo is None:
            raise FrugalError(f"The domain {domain!r} has no demo. Give its Domain a `demo`.")
        if live and kit.models.is_stand_in:
            raise FrugalError("--live needs a provider. Set OPENAI_API_KEY in .env.")
        note(kit.domain.demo.title if live else f"{DEMO_STAND_IN}\n\n{kit.domain.demo.title}")
        dialogue = Dialogue(agent, kit.identity(SAMPLE_SHOP, None), "demo")
        async for message in kit.domain.demo.script(dialogue.session):
            report = await dialogue.say(message)
            left_out = Counter(report["view"]["left_out"]) if "view" in report else before
            turns.append({"message": message, **report, "shrunk": list(left_out - before)})
            before = left_out
            print_json(turns[-1]) if as_json else _show_turn(turns[-1])
        totals = await _totals(dialogue, turns)
        print_json({"totals": totals}) if as_json else _show_totals(totals)


async def _totals(dialogue: Dialogue, turns: list[Report]) -> Report:
    kit, now = dialogue.agent.kit, dialogue.session.now
    cached = await kit.db.run(cache.stats, SAMPLE_SHOP)
    totals = {name: sum(turn[name] for turn in turns) for name in COUNTS} | {
        "stand_in": kit.models.is_stand_in,
        "exact_tokens": tokens.is_exact(),
        "turns": len(turns),
        "cache_hits": cached["hits"],
        "cache_misses": cached["misses"],
        "usd": turns[-1]["thread_usd"],
    }
    if not kit.models.rates("strong") or any(turn["full"]["usd"] is None for turn in turns):
        return totals

    # The simplest agent: each question, with all before it, goes once to the strong model.
    stored = await dialogue.new_messages()
    starts = [at for at, each in enumerate(stored) if each["role"] == "user"]
    nothing = savings.History(tokens=0, sent={}, spent=0)
    simplest = savings.PlainAgent(nothing, kit.prompt_tokens(SAMPLE_SHOP), kit.models.rates, now)
    for start, end in pairwise([*starts, None]):
        *earlier, reply = map(as_written, stored[start:end])
        simplest.read(earlier)
        simplest.answer([reply], "strong")
    return totals | {
        "full_usd": turns[-1]["thread_full_usd"],
        "saved": {name: sum(turn["saved"].get(name, 0) for turn in turns) for name in LAYERS},
        "strong_usd": simplest.bill["usd"],
        "saved_by_cheaper_models": sum(turn["saved"].get("routing", 0) for turn in turns),
    }


def _show_turn(turn: Report) -> None:
    """As `frugal chat` would, and with what was newly left out of the request."""
    typer.secho(f"\n> {turn['message']}", bold=True)
    print_text(turn["reply"])
    typer.secho(f"[{_cost_line(turn)}]", fg="cyan")
    if turn["shrunk"]:
        sent = "sent {tokens:,} of {raw_tokens:,} tokens".format_map(turn["view"])
        typer.secho(f"[{'; '.join(turn['shrunk'])}; {sent}]", fg="yellow")


def _show_totals(totals: Report) -> None:
    def account(title: str, start: float, saved: dict[str, float]) -> None:
        rows = {f"{title} (estimate)": start, **{f"  {why}": -usd for why, usd in saved.items()}}
        print()
        for label, usd in (rows | {"This agent's bill": totals["usd"]}).items():
            amount = "-" * (round(usd, 6) < 0) + dollars(abs(usd))
            print(f"{label:50}{amount:>12}{usd / (start or 1):z9.1%}")

    print(f"\n{totals['turns']} turns: {SPENT.format_map(totals)}.")
    hits = totals["cache_hits"]
    if asked := hits + totals["cache_misses"]:
        print(f"Answer cache: {hits} hits in {asked} look-ups ({hits / asked:.0%}).")
    if not totals["exact_tokens"]:
        print("Token counts are estimates: tiktoken has no vocabulary here.")
    if "saved" not in totals:
        print("A model's price is unknown, so no bills are compared. Add it to [models.prices].")
        return
    by_layer = {LAYERS[name]: usd for name, usd in totals["saved"].items()}
    account("Full history, on the same models", totals["full_usd"], by_layer)
    strong, cheaper = totals["strong_usd"], totals["saved_by_cheaper_models"]
    apart = {"fewer calls and tokens": strong - cheaper - totals["usd"], "cheaper models": cheaper}
    account("Full history, one strong call a turn", strong, apart)
    if totals["stand_in"]:
        print("\nThese figures are the stand-in's, and say nothing of answer quality.")
