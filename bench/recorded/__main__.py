import asyncio
import logging
import os
import sys
from itertools import islice
from pathlib import Path
from typing import Annotated, Any

import typer

from bench.recorded import agents
from bench.recorded.playback import Playback, Provider, Recording
from frugal.cli.options import AsJson
from frugal.cli.output import note, print_rows
from frugal.context import tokens
from frugal.errors import FrugalError
from frugal.replay import logs

READS = "(get|find|list|search|read|lookup|check)_|(think|calculate)$"
COUNTS: tuple[str, ...] = "missed_writes", "stray_writes", "cheap_writes", "extra_turns"
COUNTS += "reads_ahead", "reads_used", "tool_loads"


def main(
    log: Annotated[Path, typer.Argument(exists=True, dir_okay=False, help="As for frugal replay.")],
    cache: Annotated[str, typer.Option(help="The least cached prefix, or none.")] = "1024",
    quiet: Annotated[bool, typer.Option(help="Each conversation finds the cache empty.")] = False,
    first: Annotated[int | None, typer.Option(min=1, help="Only so many conversations.")] = None,
    agent: Annotated[list[str] | None, typer.Option(help=", ".join(agents.AGENTS))] = None,
    without: Annotated[list[str] | None, typer.Option(help="A layer of the graph's.")] = None,
    reads: Annotated[str, typer.Option(help="Matches the names of read-only tools.")] = READS,
    as_json: AsJson = False,
) -> None:
    """Run whole agents on recorded conversations, and count their bills at the provider.

    `bill` and `calls` are shares of plain create_agent's, and `later_bill` is the same for the
    second half of the log. No model reads a request, so this says nothing of answer quality.
    """
    if not (cache == "none" or cache.isdecimal()) or not {*agents.AGENTS}.issuperset(agent or ()):
        sys.exit("--cache takes a number or none, and --agent one of the names in --help.")
    if not tokens.load():
        note("Token counts are estimates: tiktoken has no vocabulary here.")
    try:
        with log.open("rb") as file:
            recordings = [Recording(each) for each in islice(logs.read(file, note), first)]
    except FrugalError as error:
        sys.exit(str(error))
    if not (recordings and recordings[0].tools):
        sys.exit("The log must have conversations, and the tools that their model was offered.")

    least_prefix = float("inf" if cache == "none" else cache)
    runs = []
    for name in dict.fromkeys([agents.PLAIN, *(agent or agents.AGENTS)]):
        playback = Playback(recordings, reads, Provider(least_prefix))
        runs.append(asyncio.run(play(name, playback, recordings, without or [], quiet=quiet)))
    rows = [_row(run, runs[0]) for run in runs]
    print_rows(rows, list(rows[0]), as_json)


async def play(
    name: str, playback: Playback, recordings: list[Recording], without: list[str], *, quiet: bool
) -> dict[str, Any]:
    provider, estimate, early_usd = playback.provider, 0.0, 0.0
    async with agents.start(name, playback, recordings[0], without) as send:
        for number, recording in enumerate(recordings):
            if number == len(recordings) // 2:
                early_usd = provider.usd
            if quiet:
                provider.prefixes.clear()
            playback.open(recording)
            for turn in recording.turns:
                playback.start_turn(turn)
                estimate += await send(turn.question, f"thread-{number}") or 0
                playback.end_turn()
    return {
        "agent": name,
        "usd": provider.usd,
        "later_usd": provider.usd - early_usd,
        "calls": provider.calls,
        "estimate": estimate,
        "counts": playback.counts,
    }


def _row(run: dict[str, Any], plain: dict[str, Any]) -> dict[str, Any]:
    counts = run["counts"]
    return {
        "agent": run["agent"],
        "bill": round(run["usd"] / plain["usd"], 3),
        "later_bill": round(run["later_usd"] / plain["later_usd"], 3),
        "calls": round(run["calls"] / plain["calls"], 3),
        "usd": round(run["usd"], 3),
        "whole_pct": round(100 * (1 - counts["steps_not_whole"] / max(counts["steps"], 1)), 2),
        "cheap_pct": round(100 * counts["cheap_steps"] / max(counts["steps"], 1)),
        **{name: counts[name] for name in COUNTS},
        # The graph's own estimate of the full-history bill, over the true one.
        "estimate": round(run["estimate"] / plain["usd"], 3) if run["estimate"] else None,
    }


if __name__ == "__main__":
    for name in [name for name in os.environ if name.startswith(("FRUGAL_", "LANGSMITH_"))]:
        del os.environ[name]  # your own models and tracing would change what is measured
    logging.getLogger("frugal.cost.budget").disabled = True  # a day's traffic comes in a minute
    typer.run(main)
