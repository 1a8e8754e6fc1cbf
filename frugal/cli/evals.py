"""`frugal eval`."""

import asyncio
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import fmean, median
from typing import Annotated, Any

import typer

from frugal.cli.options import AsJson, Customer, DomainName, Shop, database
from frugal.cli.output import note, print_result, print_text
from frugal.cost.control import share_interval
from frugal.errors import FrugalError
from frugal.evals.cases import load_cases
from frugal.evals.from_thread import case_from
from frugal.evals.runner import Runner
from frugal.evals.suite import NO_SAVINGS, OWN, ROUTING_ALONE, Outcome, Suite, compared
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
    outcomes = asyncio.run(Suite(compared(load_settings(), against), runner).run(cases, repeat))

    shown, failed, differ = [OWN, against] if against else [OWN], False, []
    for name in (case.name for case in cases):
        runs = [each for each in outcomes if each.case == name]
        rows = {one: _row([each for each in runs if each.setting == one], repeat) for one in shown}
        value = {"name": name, **rows[OWN], **({"against": rows[against]} if against else {})}
        print_result(value, _text(name, rows), as_json)
        failed |= not all(row["passed"] for row in rows.values())
        if against and rows[against]["passes"] != rows[OWN]["passes"]:
            differ.append(name)
    tell = note if as_json else print_text
    for line in _summary(outcomes):
        tell(line)
    if against:
        tell(f"Cases that differ: {', '.join(differ) or 'none'}.")
    if runner.stopped:
        raise FrugalError(f"Stopped early. {runner.stopped}")
    raise typer.Exit(failed)


def terminal_runner(cap: float) -> Runner:
    """It shows progress on stderr, and asks before it spends if a person is there."""

    def confirm() -> None:
        if sys.stdin.isatty():
            typer.confirm("Go on?", abort=True, err=True)

    if not 0 <= cap <= 1_000_000:
        raise FrugalError("--cap takes dollars, from 0 to 1000000.")
    return Runner(cap, note, confirm)


def _row(runs: Sequence[Outcome], repeat: int) -> dict[str, Any]:
    """`usd` and `seconds` are the means of its runs. A case that was cut short has not passed."""
    passes = sum(not run.failures for run in runs)
    failures = [line for run in runs for line in run.failures]
    return {
        "passed": passes == repeat,
        "passes": passes,
        "runs": len(runs),
        "usd": fmean([run.usd for run in runs] or [0]),
        "seconds": round(fmean([run.seconds for run in runs] or [0]), 3),
        "failures": [*dict.fromkeys(failures), *["stopped early"] * (len(runs) < repeat)],
        "notes": [*dict.fromkeys(line for run in runs for line in run.notes)],
    }


def _text(name: str, by_setting: dict[str, dict[str, Any]]) -> str:
    rows = by_setting.values()
    verdict = "pass" if all(row["passed"] for row in rows) else "FAIL"
    cells = [f"{r['passes']}/{r['runs']} ${r['usd']:.6f} {r['seconds']:5.2f}s" for r in rows]
    text = f"{verdict}  {' | '.join(cells)}  {name}"
    for setting, row in by_setting.items():
        for line in (*row["failures"], *row["notes"]):
            text += f"\n      {setting}: {line}" if len(rows) > 1 else f"\n      {line}"
    return text


def _summary(outcomes: Sequence[Outcome]) -> Iterator[str]:
    usd = {}
    for setting in dict.fromkeys(each.setting for each in outcomes):
        runs = [each for each in outcomes if each.setting == setting]
        passes, usd[setting] = sum(not r.failures for r in runs), fmean(r.usd for r in runs)
        low, high = share_interval(passes, len(runs))
        yield (
            f"{setting}: {passes} of {len(runs)} runs passed, {passes / len(runs):.0%} "
            f"(95% interval {low:.0%} to {high:.0%}); ${usd[setting]:.6f} a run, "
            f"median {median(run.seconds for run in runs):.2f} s."
        )
    if ROUTING_ALONE in usd:
        routing, others = usd[NO_SAVINGS] - usd[ROUTING_ALONE], usd[ROUTING_ALONE] - usd[OWN]
        yield f"Saved in a run: ${routing:.6f} by routing, and ${others:.6f} by all other layers."


def _write_case(path: Path, shop: str, thread: str) -> None:
    if path.exists():
        raise FrugalError(f"{path} exists. Name a new file.")
    with database() as connection:
        text = case_from(connection, shop, thread)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, "utf-8")
    print(f"Wrote {path}. Add what else must hold, and run `frugal eval {path}`.")
