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
from frugal.evals.scratch import Dialogue, scratch_agent
from frugal.models import endpoints
from frugal.settings import SAMPLE_SHOP, load_settings
from frugal.settings.models import Budget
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
WIDEST = 120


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
        if not live:
            note(STAND_IN)
        if not as_json:
            _heading(kit.domain.demo.title, "tier", "bill", "full history")
        dialogue = Dialogue(agent, kit.identity(SAMPLE_SHOP, None), "demo")
        async for message in kit.domain.demo.script(dialogue.session):
            report = await dialogue.say(message)
            left_out = Counter(report["view"]["left_out"]) if "view" in report else before
            turns.append({"message": message, **report, "shrunk": list(left_out - before)})
            before = left_out
            print_json(turns[-1]) if as_json else _show_turn(len(turns), turns[-1])
        totals = await _totals(dialogue, turns)
        print_json({"totals": totals}) if as_json else _show_totals(totals)


async def _totals(dialogue: Dialogue, turns: list[Report]) -> Report:
    kit, now = dialogue.agent.kit, dialogue.session.now
    counts = "model_calls", "input_tokens", "cached_tokens", "output_tokens"
    cached = await kit.db.run(cache.stats, SAMPLE_SHOP)
    totals = {name: sum(turn[name] for turn in turns) for name in counts} | {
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


def _show_turn(number: int, turn: Report) -> None:
    notes = [turn["reason"], *turn["shrunk"]]
    if turn["shrunk"]:
        notes.append("sent {tokens:,} of {raw_tokens:,} tokens".format_map(turn["view"]))
    if turn["pending"] and turn["pending"]["text"] in turn["reply"]:
        notes.append("it waits for staff")
    bills = dollars(turn["usd"]), dollars(turn["full"]["usd"])
    _heading(turn["message"], turn["tier"], *bills, margin=f"{number:2}")
    _line(" ".join(turn["reply"].split()), brief=True)
    _line(f"[{'; '.join(notes)}]", style="cyan")


def _show_totals(totals: Report) -> None:
    def account(title: str, start: float, saved: dict[str, float]) -> None:
        def figures(usd: float) -> tuple[str, str]:
            sign = "-" * (round(usd, 6) < 0)
            return sign + dollars(abs(usd)), f"{sign}{abs(usd) / (start or 1):.1%}"

        _heading(f"{title} (estimate)", *figures(start))
        for label, usd in saved.items():
            _line(label, *figures(-usd))
        _line("This agent's bill", *figures(totals["usd"]), style="bold green")

    hits, asked = totals["cache_hits"], totals["cache_hits"] + totals["cache_misses"]
    _heading(COUNTS.format_map(totals))
    if asked:
        _line(f"Answer cache: {hits} hits in {asked} look-ups ({hits / asked:.0%}).")
    if not totals["exact_tokens"]:
        _line("Token counts are estimates: tiktoken has no vocabulary here.", style="yellow")
    if "saved" not in totals:
        _line("A model's price is unknown, so no bills are compared. Add it to [models.prices].")
        return
    by_layer = {LAYERS[name]: usd for name, usd in totals["saved"].items()}
    account("Full history, on the same models", totals["full_usd"], by_layer)
    strong, cheaper = totals["strong_usd"], totals["saved_by_cheaper_models"]
    apart = {"fewer calls and tokens": strong - cheaper - totals["usd"], "cheaper models": cheaper}
    account("Full history, one strong call a turn", strong, apart)
    if totals["stand_in"]:
        _heading("These figures are the stand-in's, and say nothing of answer quality.")


def _heading(text: str, *figures: str, margin: str = "") -> None:
    print()
    _line(text, *figures, margin=margin, style="bold")


def _line(text: str, *figures: str, margin: str = "", style: str = "", brief: bool = False) -> None:
    """Text that wraps beside the margin, or is cut if `brief`, with figures at the right edge."""
    console = Console(markup=False, emoji=False, highlight=False)
    words = Column(ratio=1, no_wrap=brief, overflow="ellipsis" if brief else "fold")
    right = [Column(justify="right", width=width) for width in (8, 14, 14)[3 - len(figures) :]]
    table = Table.grid(Column(width=3), words, *right, expand=True)
    table.add_row(margin, printable(text), *figures, style=style)
    console.print(table, width=min(console.width, WIDEST))
