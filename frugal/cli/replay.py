"""`frugal replay`."""

import asyncio
import io
import sys
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Annotated, Any

import typer
from rich import progress
from rich.console import Console

from frugal.cli.options import AsJson, DomainName
from frugal.cli.output import dollars, note, print_json, print_text
from frugal.errors import FrugalError
from frugal.rates import Rates
from frugal.replay.run import make_setup, replay_log
from frugal.settings import load_settings

Prices = Annotated[
    str | None, typer.Option(metavar="FRESH,CACHED,OUTPUT", help="USD a million tokens.")
]
Ranked = Annotated[list[str] | None, typer.Option(metavar="TOOL", help="Its rows are best first.")]
SHOWN_LOSSES = 20


def replay(
    logs: Annotated[Path, typer.Argument(help="Chats or traces, as JSON or JSON Lines.")],
    prices: Prices = None,
    ranked: Ranked = None,
    dump: Annotated[Path | None, typer.Option(help="Write every request here.")] = None,
    html: Annotated[Path | None, typer.Option(help="Write a page with charts here.")] = None,
    live: Annotated[bool, typer.Option("--live", help="Also test steps on your model.")] = False,
    sample: Annotated[int, typer.Option(min=1, help="How many steps --live tests.")] = 20,
    cap: Annotated[float, typer.Option(min=0, help="The most USD that --live spends.")] = 1,
    tier: Annotated[str, typer.Option(help="Where --live sends the small request.")] = "strong",
    domain: DomainName = "",
    as_json: AsJson = False,
) -> None:
    """Show what the context engine would save on recorded conversations."""
    settings = load_settings()
    setup = make_setup(settings, None if prices is None else _rates(prices), ranked or (), domain)
    tester = None
    if live:
        from frugal.cli.evals import terminal_runner  # these two load the whole agent
        from frugal.replay.live import Live

        tester = Live(settings, terminal_runner(cap), sample, tier)
    paths = [path.resolve() for path in (logs, dump, html) if path]
    if len(set(paths)) < len(paths):
        raise FrugalError("The log, --dump and --html must be different files.")
    with ExitStack() as stack:
        file = io.BufferedReader(stack.enter_context(_with_progress(logs)))
        out = stack.enter_context(dump.open("w", encoding="utf-8")) if dump else None
        page = stack.enter_context(html.open("w", encoding="utf-8")) if html else None
        totals = asyncio.run(replay_log(file, setup, warn=note, dump=out, html=page, live=tester))
    if not as_json:
        _print_totals(totals)
    if tester:
        totals["live"] = asyncio.run(tester.run())
    if as_json:
        print_json(totals)
    elif tester:
        _print_live(totals["live"])
    if totals["skipped"]:
        raise FrugalError(f"Bad lines left out of the totals: {totals['skipped']}.")


def _rates(text: str) -> Rates:
    with suppress(ValueError):
        fresh, cached, output = map(float, text.replace("，", ",").split(","))
        if 0 <= cached <= fresh < 1e6 and 0 <= output < 1e6:
            return Rates(fresh, cached, output)
    raise FrugalError("--prices takes FRESH,CACHED,OUTPUT, such as 2.5,0.1,10.")


def _with_progress(path: Path) -> Any:
    """Opens the file. A terminal is shown how much of it has been read."""
    shown: Any = {"description": "Replaying", "console": Console(stderr=True), "transient": True}
    return progress.open(path, "rb", disable=not (sys.stderr.isatty() and path.is_file()), **shown)


def _print_totals(totals: dict[str, Any]) -> None:
    prices = ", ".join(f"${usd:g} {kind}" for kind, usd in totals["prices"].items())
    print(f"{totals['steps']:,} requests in {totals['conversations']:,} conversations.")
    print(f"A million tokens cost {prices}. Each layer includes those above it.\n")
    heads = {"input_tokens": "input tokens", "usd_cache": "with cache", "usd_no_cache": "without"}
    print(f"{'layer':14}", *(f"{head:>13} {'saved':>7}" for head in heads.values()))
    for layer in totals["layers"]:
        values = f"{layer['input_tokens']:,}", *(f"${layer[key]:.4f}" for key in list(heads)[1:])
        cells = zip(values, (layer[f"saved_{key}_pct"] for key in heads), strict=True)
        print(f"{layer['layer']:14}", *(f"{value:>13} {saved:6.1f}%" for value, saved in cells))
    print(f"\nSummary calls: {totals['summary_calls']:,}. ", end="")
    print(f"Largest request: {totals['peak_tokens']:,} tokens of messages.")
    print(f"{totals['whole_pct']}% of requests held every value that the recorded reply used.")
    for loss in totals["losses"][:SHOWN_LOSSES]:
        values_lost = ", ".join(loss["values"][:6])
        print_text(f"  {loss['conversation']}, step {loss['step']}, lacked: {values_lost}")
    if (more := totals["steps_not_whole"] - SHOWN_LOSSES) > 0:
        print(f"  and {more:,} more, which --html marks")
    if not totals["exact_tokens"]:
        print("Token counts are estimates: tiktoken's vocabulary could not be had.")


def _print_live(live: dict[str, Any]) -> None:
    who = " by the stand-in provider" if live["stand_in"] else ""
    print(f"\n{live['steps']} steps answered{who}, for {dollars(live['usd'])}.")
    for run, label in ("full", "Another full run"), ("compressed", "A compressed run"):
        if live["steps"]:
            calls, values = live[f"{run}_calls_pct"], live[f"{run}_values_pct"]
            print(f"{label} matched a full run in {calls}% of tool calls and {values}% of values.")
    if live["stopped"]:
        print(f"Stopped early. {live['stopped']}")
