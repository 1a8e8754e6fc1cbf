"""The benchmarks of docs/benchmarks.md: `python -m bench WHICH`."""

import logging
import os
from collections.abc import Callable, Iterable
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from bench import bill, faq, interfaces, search, speed
from bench.recorded.__main__ import main as play_recorded
from bench.traffic import Row
from frugal.cli.options import AsJson
from frugal.cli.output import note, print_rows

SHARED = Path("../shared/data")
DATA_HELP = f"Logs, catalogues and FAQs. By default {SHARED}, if it exists."


class Which(StrEnum):
    recorded = "recorded"
    bill = "bill"
    speed = "speed"
    commands = "commands"
    search = "search"
    faq = "faq"
    all = "all"


def main(
    which: Which,
    data: Annotated[Path | None, typer.Option(exists=True, file_okay=False, help=DATA_HELP)] = None,
    as_json: AsJson = False,
) -> None:
    """Measure beside the peers, with no real model. With --json, `bill` and `speed` give only the
    cases that have a target against a peer."""
    data = data or (SHARED if SHARED.is_dir() else None)
    for name in [name for name in os.environ if name.startswith(("FRUGAL_", "LANGSMITH_"))]:
        del os.environ[name]  # your own models and tracing would change what is measured
    if data and (data / "tiktoken").is_dir():
        os.environ.setdefault("TIKTOKEN_CACHE_DIR", str(data.absolute() / "tiktoken"))
    logging.getLogger("frugal.cost.budget").disabled = True  # a day's traffic comes in a minute

    if which in ("recorded", "all"):
        _recorded(data, as_json)
    runs: dict[str, Callable[[], Iterable[tuple[str, list[Row]]]]] = {
        "bill": bill.run,
        "speed": speed.run,
        "commands": interfaces.run,
        "search": lambda: [("Search", search.run(data))],
        "faq": lambda: [("FAQ", faq.run(data))],
    }
    for run in (run for name, run in runs.items() if which in (name, "all")):
        for title, rows in run():
            _show(title, rows, as_json)
            if as_json and which != "all":
                break


def _recorded(data: Path | None, as_json: bool) -> None:
    if not data or not (log := data / "logs/retail.jsonl.gz").exists():
        note("There is no logs/retail.jsonl.gz in --data. For any log: python -m bench.recorded")
        return
    for cache in "1024", "none":
        note(f"Recorded traffic, with --cache {cache}")
        play_recorded(log, cache=cache, as_json=as_json)


def _show(title: str, rows: list[Row], as_json: bool) -> None:
    note(title)
    columns = list(dict.fromkeys(name for row in rows for name in row))
    if as_json:
        print_rows([{"table": title} | row for row in rows], columns, as_json)
    else:
        print_rows([{k: _rounded(row.get(k)) for k in columns} for row in rows], columns, as_json)


def _rounded(value: object) -> object:
    return float(f"{value:.3g}") if isinstance(value, float) else value


if __name__ == "__main__":
    typer.run(main)
