"""`frugal costs`, `frugal costs project` and `frugal learned`: what the records show."""

import csv
import re
import sys
from collections.abc import Callable, Sequence
from typing import Annotated, Any

import typer

from frugal.cache import cache
from frugal.cli.options import AsJson, DomainName, OnlyShop, Shop, database
from frugal.cli.output import dollars, note, print_result, print_rows, printable
from frugal.conversations import outcomes
from frugal.cost import budget, reports
from frugal.errors import FrugalError
from frugal.learning import store
from frugal.learning.report import read_rows, schema_rows
from frugal.settings import load_settings

costs = typer.Typer()

Row = dict[str, Any]
AsCsv = Annotated[bool, typer.Option("--csv", help="Print CSV.")]
Counts = Annotated[str, typer.Option(metavar="INPUT,CACHED,OUTPUT", help="Tokens a conversation.")]
Days = Annotated[int | None, typer.Option(min=1, max=36_500, help="Only the last whole days.")]
Reset = Annotated[bool, typer.Option("--reset", help="Forget it all, and learn afresh.")]
COMPARED = (
    "gpt-6-luna",
    "gpt-6.1-sol",
    "claude-sonnet-5-5",
    "deepseek-flash",
    "gemini-3.5-flash-lite",
)
COUNTS = "calls", "input_tokens", "cached_tokens", "output_tokens"
FIGURES = {"share": "share", "usd": "usd each", "handed_off": "handed off", "rated_up": "rated up"}
SAVINGS = "The bill with the full history, and what each layer saved, as estimates"
SIMULATED = "Calls to the stand-in provider are included. Their costs are simulated."


@costs.callback(invoke_without_command=True)
def report(
    context: typer.Context,
    shop: OnlyShop = None,
    days: Days = None,
    as_json: AsJson = False,
    as_csv: AsCsv = False,
) -> None:
    """Show what was spent, what each layer saved, and how conversations ended."""
    if context.invoked_subcommand:
        if shop or days or as_json or as_csv:
            raise FrugalError("Put the options after `project`.")
        return

    limits = budget.budget_of(load_settings(), shop or "")
    since = reports.last_days(days, limits)[1] if days else 0
    with database() as connection:
        rows, cached = outcomes.report(connection, shop, since), cache.stats(connection, shop)
    if as_json or as_csv:
        _print(rows, as_json, as_csv)
    else:
        print_rows([_money(row) for row in rows if "calls" in row])
        for title, heading, shown in (
            (SAVINGS, "estimate|saved", _money),
            ("How conversations ended", "ended", _group),
            ("What the agent could not answer", "unanswered", _group),
            ("Beside the control group, with 95% intervals", "arm", _group),
        ):
            if table := [shown(row) for row in rows if re.match(heading, row["by"])]:
                print(f"\n{title}:")
                print_rows(table)
    note(f"Answer cache, over all time: {cached['hits']} hits, {cached['misses']} misses.")
    if estimated := rows[0]["estimated_calls"]:
        note(f"{estimated} calls came without full usage, so their tokens are estimates.")
    if _is_simulated(rows):
        note(SIMULATED)


@costs.command()
def project(
    conversations: Annotated[int, typer.Option(min=1, help="In a month.")],
    model: Annotated[list[str] | None, typer.Option(help="Price this model. Repeatable.")] = None,
    before: Counts = "",
    after: Counts = "",
    shop: OnlyShop = None,
    as_json: AsJson = False,
    as_csv: AsCsv = False,
) -> None:
    """Project a month's bill on several models, with the full history and with this agent."""
    if before or after:
        sizes = [_tokens("--before", before), _tokens("--after", after)]
    else:
        with database() as connection:
            count, *sizes = reports.mean_tokens(connection, shop)
            if _is_simulated(reports.spending(connection, shop, 0)):
                note(SIMULATED)
        note(f"These rest on the means of {count} conversations.")
    settings = load_settings().models
    models = model or list(dict.fromkeys([*COMPARED, *settings.prices]))
    rows = reports.project(models, settings, conversations, *sizes)
    _print(rows, as_json, as_csv)
    for row in rows:
        if row["before_usd"] is None:
            note(f'The price of {row["model"]} is unknown. Add [models.prices."{row["model"]}"].')


def learned(
    shop: Shop = "sample", domain: DomainName = "", reset: Reset = False, as_json: AsJson = False
) -> None:
    """Show the reads and the use of tools that were learned from a shop's conversations."""
    with database() as connection:
        tallies = store.read(connection, shop, domain)
        if reset:
            store.forget(connection, shop, domain)
    reads, tools = read_rows(tallies), schema_rows(tallies)
    if not (reads or tools):
        note(f"Nothing has been learned yet with --shop {shop} --domain {domain}.")
    elif reset:
        note(f"Forgot {len(reads)} reads, and the use of {len(tools)} tools.")
    else:
        for row in reads:
            made = f"made ahead {row['made']} times, saving about {dollars(row['usd'])}"
            rate = f"hit rate {row['hit_rate']:.0%} in {row['seen']} cases"
            print_result(row, f"{row['read']}\n  {rate}; {made}", as_json)
        for row in tools:
            use = f"large enough to hold back; used in {row['use_rate']:.1%} of calls"
            print_result(row, f"{row['tool']}\n  {use}", as_json)


def _tokens(option: str, text: str) -> reports.Tokens:
    found = re.fullmatch(r"(\d{1,12}),(\d{1,12}),(\d{1,12})", text.replace(" ", ""))
    if not found or int(found[2]) > int(found[1]):
        raise FrugalError(f"{option} takes INPUT,CACHED,OUTPUT, with CACHED a part of INPUT.")
    return reports.Tokens(*map(int, found.groups()))


def _is_simulated(spent: Sequence[Row]) -> bool:
    return any((row["by"], row["name"]) == ("provider", "stand-in") for row in spent)


def _money(row: Row) -> Row:
    counts = {key.removesuffix("_tokens"): f"{row[key]:,}" for key in COUNTS if key in row}
    known = f"{dollars(row['known_usd'])} + " if row["usd"] is None and row["known_usd"] else ""
    return {"by": row["by"], "name": row["name"], **counts, "usd": known + dollars(row["usd"])}


def _group(row: Row) -> Row:
    """Some of the conversations: those with one ending, with one sign of trouble, or in one arm."""
    counts = {key: row[key] for key in ("conversations", "unserved", "latest") if key in row}
    figures = {heading: _figure(row, key) for key, heading in FIGURES.items() if key in row}
    return {row["by"]: row["name"].replace("_", " "), **counts, **figures}


def _figure(row: Row, key: str) -> str:
    """With its interval, where the row has one."""
    percent = "{:.1%}" if key == "share" else "{:.0%}"
    show: Callable[[float], str] = dollars if key == "usd" else percent.format
    if not row["conversations"]:
        return ""
    if f"{key}_low" not in row or (key == "usd" and row[key] is None):
        return show(row[key])
    if row[f"{key}_low"] is None:
        return "too few yet"
    return f"{show(row[key])} ({show(row[f'{key}_low'])} to {show(row[f'{key}_high'])})"


def _print(rows: Sequence[Row], as_json: bool, as_csv: bool) -> None:
    columns = list(dict.fromkeys(name for row in rows for name in row))
    if as_csv:
        writer = csv.DictWriter(sys.stdout, columns, lineterminator="\n")
        writer.writeheader()
        writer.writerows({name: _cell(value) for name, value in row.items()} for row in rows)
    else:
        print_rows(rows, columns, as_json)


def _cell(value: Any) -> Any:
    """A terminal would obey an escape code, and a spreadsheet would run a formula."""
    return re.sub(r"^(?=\s*[=+@-])", "'", printable(value)) if isinstance(value, str) else value
