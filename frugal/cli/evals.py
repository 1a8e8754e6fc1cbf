"""`frugal eval`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from frugal.cli import options
from frugal.cli.options import AsJson, Customer, DomainName, Shop, note, print_json, printable
from frugal.errors import FrugalError

if TYPE_CHECKING:
    from frugal.evals.runner import Runner

commands = typer.Typer()

Cases = Annotated[Path, typer.Argument(metavar="FILE", help="A TOML file of cases, or a folder.")]
Against = Annotated[
    str | None,
    typer.Option(metavar="FILE|no-savings", help="Compare with these changes to the settings."),
]
FromThread = Annotated[
    str | None, typer.Option(metavar="THREAD", help="Write FILE from this stored thread instead.")
]


@commands.command("eval")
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
    import asyncio

    from frugal.evals import report
    from frugal.evals.cases import load_cases
    from frugal.evals.suite import OWN, Suite, compared
    from frugal.settings import load_settings

    cases = load_cases(path, shop=shop, domain=domain, customer=customer)
    if not (cases := [case for case in cases if only.casefold() in case.name.casefold()]):
        raise FrugalError(f"No case has {only!r} in its name.")
    runner = terminal_runner(cap)
    results = asyncio.run(Suite(compared(load_settings(), against), runner).run(cases, repeat))

    shown = [OWN, against] if against else [OWN]
    rows = {name: [report.case_row(results[name][s], repeat) for s in shown] for name in results}
    for name, (row, *others) in rows.items():
        if as_json:
            print_json({"name": name, **row, **({"against": others[0]} if others else {})})
        else:
            _print_case(name, dict(zip(shown, rows[name], strict=True)))
    tell = note if as_json else print
    for line in report.summary(results):
        tell(line)
    if against:
        differ = [name for name, (one, other) in rows.items() if one["passes"] != other["passes"]]
        tell(printable(f"Cases that differ: {', '.join(differ) or 'none'}."))
    if runner.stopped:
        raise FrugalError(f"Stopped early. {runner.stopped}")
    if not all(row["passed"] for each in rows.values() for row in each):
        raise typer.Exit(1)


def terminal_runner(cap: float) -> "Runner":
    """It shows progress on stderr, and asks before it spends if a person is there."""
    from frugal.evals.runner import Runner

    def confirm() -> None:
        if sys.stdin.isatty():
            typer.confirm("Go on?", abort=True, err=True)

    if not 0 <= cap <= 1_000_000:
        raise FrugalError("--cap takes dollars, from 0 to 1000000.")
    return Runner(cap, note, confirm)


def _print_case(name: str, by_setting: dict[str, dict[str, Any]]) -> None:
    rows = by_setting.values()
    verdict = "pass" if all(row["passed"] for row in rows) else "FAIL"
    cells = [f"{r['passes']}/{r['runs']} ${r['usd']:.6f} {r['seconds']:5.2f}s" for r in rows]
    print(printable(f"{verdict}  {' | '.join(cells)}  {name}"))
    for setting, row in by_setting.items():
        for line in (*row["failures"], *row["notes"]):
            print(printable(f"      {setting}: {line}" if len(rows) > 1 else f"      {line}"))


def _write_case(path: Path, shop: str, thread: str) -> None:
    from frugal.evals.from_thread import case_from

    if path.exists():
        raise FrugalError(f"{path} exists. Name a new file.")
    with options.database() as connection:
        text = case_from(connection, shop, thread)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, "utf-8")
    print(f"Wrote {path}. Add what else must hold, and run `frugal eval {path}`.")
