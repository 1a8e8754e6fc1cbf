"""`frugal demo`: a domain's scripted conversation, with its bill."""

from collections import Counter
from itertools import pairwise
from typing import Annotated, Any

import typer
from rich.console import Console
from rich.table import Column, Table

from frugal.cache import cache
from frugal.cli.options import AsJson, DomainName, synchronous
from frugal.cli.output import dollars, note, print_json, printable
from frugal.context import tokens
from frugal.cost import savings
from frugal.errors import FrugalError
from frugal.evals.scratch import scratch_agent
from frugal.kit import Kit
from frugal.models import endpoints
from frugal.session import Session
from frugal.settings import SAMPLE_SHOP, load_settings
from frugal.settings.models import Budget
from frugal.storage import transcript
from frugal.turn.accounting import as_written

Live = Annotated[bool, typer.Option("--live", help="Use your provider, which costs money.")]
Report = dict[str, Any]

STAND_IN = (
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
COUNTS = (
    "{turns} turns, {model_calls} model calls, {input_tokens:,} tokens in "
    "({cached_tokens:,} cached), {output_tokens:,} out."
)
WIDEST, INDENT = 120, "   "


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
        session = kit.session(kit.identity(SAMPLE_SHOP, None), "demo")
        if not live:
            note(STAND_IN) if as_json else _row(STAND_IN, style="yellow")
        if not as_json:
            print()
            _row(kit.domain.demo.title, "tier", "bill", "full history", style="bold")
        async for message in kit.domain.demo.script(session):
            report = await agent.chat(message, session.who, session.thread)
            if report["error"] and report["tier"] == "none":
                raise FrugalError(report["error"])
            left_out = Counter(report["view"]["left_out"]) if "view" in report else before
            turns.append({"message": message, **report, "shrunk": list(left_out - before)})
            before = left_out
            print_json(turns[-1]) if as_json else _show_turn(len(turns), turns[-1])
        totals = await _totals(kit, session, turns)
        print_json({"totals": totals}) if as_json else _show_totals(totals)


async def _totals(kit: Kit, session: Session, turns: list[Report]) -> Report:
    shop, strong = session.who.shop, session.models.rates("strong")
    counts = "model_calls", "input_tokens", "cached_tokens", "output_tokens"
    totals = {name: sum(turn[name] for turn in turns) for name in counts}
    cached = await kit.db.run(cache.stats, shop)
    totals |= {
        "stand_in": kit.models.is_stand_in,
        "exact_tokens": tokens.is_exact(),
        "turns": len(turns),
        "cache_hits": cached["hits"],
        "cache_misses": cached["misses"],
        "usd": turns[-1]["thread_usd"],
    }
    if totals["usd"] is None or strong is None or any(t["full"]["usd"] is None for t in turns):
        return totals

    # The simplest agent: each question, with all before it, goes once to the strong model.
    stored = await kit.db.run(transcript.read, **session.place)
    starts = [at for at, each in enumerate(stored) if each["role"] == "user"]
    nothing = savings.History(tokens=0, sent={}, spent=0)
    simplest = savings.PlainAgent(nothing, kit.prompt_tokens(shop), kit.models.rates, session.now)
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


def _show_turn(number: int, turn: Report) -> None:
    notes = [turn["reason"], *turn["shrunk"]]
    if turn["shrunk"]:
        notes.append("sent {tokens:,} of {raw_tokens:,} tokens".format_map(turn["view"]))
    if turn["pending"] and turn["pending"]["text"] in turn["reply"]:
        notes.append("it waits for staff")
    bills = dollars(turn["usd"]), dollars(turn["full"]["usd"])
    print()
    _row(turn["message"], turn["tier"], *bills, margin=f"{number:2} ", style="bold")
    _row(" ".join(turn["reply"].split()), margin=INDENT, brief=True)
    _row(f"[{'; '.join(notes)}]", margin=INDENT, style="cyan")


def _show_totals(totals: Report) -> None:
    def account(title: str, start: float, saved: dict[str, float]) -> None:
        def row(label: str, usd: float, **how: Any) -> None:
            sign = "-" * (round(usd, 6) < 0)
            _row(label, sign + dollars(abs(usd)), f"{sign}{abs(usd) / (start or 1):.1%}", **how)

        print()
        row(f"{title} (estimate)", start, style="bold")
        for label, usd in saved.items():
            row(label, -usd, margin=INDENT)
        row("This agent's bill", totals["usd"], style="bold green")

    hits, asked = totals["cache_hits"], totals["cache_hits"] + totals["cache_misses"]
    print()
    _row(COUNTS.format_map(totals))
    if asked:
        _row(f"Answer cache: {hits} hits in {asked} look-ups ({hits / asked:.0%}).")
    if "saved" not in totals:
        _row("A model's price is unknown, so no bills are compared. Add it to [models.prices].")
        return
    by_layer = {LAYERS[name]: usd for name, usd in totals["saved"].items()}
    account("Full history, on the same models", totals["full_usd"], by_layer)
    strong, cheaper = totals["strong_usd"], totals["saved_by_cheaper_models"]
    apart = {"fewer calls and tokens": strong - cheaper - totals["usd"], "cheaper models": cheaper}
    account("Full history, one strong call a turn", strong, apart)
    if totals["stand_in"]:
        print()
        _row("These figures are the stand-in's, and say nothing of answer quality.", style="yellow")
    if not totals["exact_tokens"]:
        _row("Token counts are estimates: tiktoken has no vocabulary here.", style="yellow")


def _row(text: str, *figures: str, margin: str = "", style: str = "", brief: bool = False) -> None:
    """Text that wraps beside its margin, with any figures at the right edge."""
    console = Console(markup=False, emoji=False, highlight=False)
    words = Column(ratio=1, no_wrap=brief, overflow="ellipsis" if brief else "fold")
    right = [Column(justify="right", width=width) for width in (8, 14, 14)[3 - len(figures) :]]
    left = [Column(width=len(margin))] if margin else []
    table = Table.grid(*left, words, *right, expand=True)
    table.add_row(*[margin][: len(left)], printable(text), *figures, style=style)
    console.print(table, width=min(console.width, WIDEST))
