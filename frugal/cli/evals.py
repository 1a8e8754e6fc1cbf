"""`frugal eval`."""

import asyncio
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from frugal.cli.options import AsJson, Customer, DomainName, Shop, database
from frugal.cli.output import note, print_result, print_text
from frugal.errors import FrugalError
from frugal.evals import report
from frugal.evals.cases import load_cases
from frugal.evals.from_thread import case_from
from frugal.evals.runner import Runner
from frugal.evals.suite import OWN, Suite, compared
from frugal.settings import load_settings

Cases = Annotated[Path, typer.Argument(metavar="FILE", help="A TOML file of cases, or a folder.")]
Against = Annotated[
    str | None, typer.Option(metavar="FILE|no-savings", help="Compare with these settings.")
]
FromThread = Annotated[str | None, typer.Option(metavar="THREAD", help="Write FILE from this.")]


def evaluate(
    path: Cases,
    against: Against = None,
    repeat: Annotated[int, typer.Option(min=1, max=1000, help="Runs of each case.")] = 1,
    cap: Annotated[float, typer.Option(min=0, help="The most USD to spend.")] = 1,
    only: Annotated[str, typer.Option(metavar="TEXT", help="Cases with this in their name.")] = "",
    from_thread: FromThread = None,
    shop: Shop = "sample",
    domain: DomainName = "",
    customer: Customer = None,
    as_json: AsJson = False,
) -> None:
    """Run cases in a scratch copy of the shop, and fail if any does."""
    if from_thread is not None:
        _write_case(path, shop, from_thread)
        return

    cases = load_cases(path, shop=shop, domain=domain, customer=customer)
    if not (cases := [case for case in cases if only.casefold() in case.name.casefold()]):
        raise FrugalError(f"No case has {only!r} in its name.")
    runner = terminal_runner(cap)
    results = asyncio.run(Suite(compared(load_settings(), against), runner).run(cases, repeat))

    shown = [OWN, against] if against else [OWN]
    rows = {name: [report.case_row(results[name][s], repeat) for s in shown] for name in results}
    for name, (row, *others) in rows.items():
        value = {"name": name, **row, **({"against": others[0]} if others else {})}
        print_result(value, _case_text(name, dict(zip(shown, rows[name], strict=True))), as_json)
    tell = note if as_json else print_text
    for line in report.summary(results):
        tell(line)
    if against:
        differ = [name for name, (one, other) in rows.items() if one["passes"] != other["passes"]]
        tell(f"Cases that differ: {', '.join(differ) or 'none'}.")
    if runner.stopped:
        raise FrugalError(f"Stopped early. {runner.stopped}")
    if not all(row["passed"] for each in rows.values() for row in each):
        raise typer.Exit(1)


def terminal_runner(cap: float) -> Runner:
    """It shows progress on stderr, and asks before it spends if a person is there."""

    def confirm() -> None:
        if sys.stdin.isatty():
            typer.confirm("Go on?", abort=True, err=True)

    if not 0 <= cap <= 1_000_000:
        raise FrugalError("--cap takes dollars, from 0 to 1000000.")
    return Runner(cap, note, confirm)


def _case_text(name: str, by_setting: dict[str, dict[str, Any]]) -> str:
    rows = by_setting.values()
    verdict = "pass" if all(row["passed"] for row in rows) else "FAIL"
    cells = [f"{r['passes']}/{r['runs']} ${r['usd']:.6f} {r['seconds']:5.2f}s" for r in rows]
    text = f"{verdict}  {' | '.join(cells)}  {name}"
    for setting, row in by_setting.items():
        for line in (*row["failures"], *row["notes"]):
            text += f"\n      {setting}: {line}" if len(rows) > 1 else f"\n      {line}"
    return text


def _write_case(path: Path, shop: str, thread: str) -> None:
    if path.exists():
        raise FrugalError(f"{path} exists. Name a new file.")
    with database() as connection:
        text = case_from(connection, shop, thread)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, "utf-8")
    print(f"Wrote {path}. Add what else must hold, and run `frugal eval {path}`.")
