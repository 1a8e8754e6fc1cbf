"""What was spent, from the ledger, and what is estimated to have been saved."""

from collections import Counter, defaultdict
from datetime import date, datetime, time, timedelta
from typing import Any, NamedTuple

import sqlalchemy as sa

from frugal.cost.ledger import calls
from frugal.cost.prices import PICO
from frugal.cost.savings import LAYERS
from frugal.cost.turns import turns
from frugal.cost.usage import Usage
from frugal.settings.models import Budget, zone_named

HEADINGS = "day", "shop", "provider", "model", "purpose", "tier"
COSTLIEST_THREADS = 10
_SUMMED = *Usage._fields, "picodollars", "unpriced", "estimated"

Row = dict[str, Any]  # `by` is its heading, such as "model", and `name` says which


class Days(NamedTuple):
    first: date
    last: date  # today
    since: float  # the midnight at which `first` began


def last_days(count: int, budget: Budget) -> Days:
    """Today and the whole days before it, in the time zone of the ledger's days."""
    zone = zone_named(budget.timezone)
    today = datetime.now(zone).date()
    first = today - timedelta(count - 1)
    return Days(first, today, datetime.combine(first, time(), zone).timestamp())


def spending(connection: sa.Connection, shop: str | None, since: float) -> list[Row]:
    """The total, then a row for each day, shop and so on, then the costliest threads.

    `usd` is None where a call's price is unknown. `known_usd` is the sum of the other calls.
    """
    sums = [sa.func.count().label("calls"), *(sa.func.sum(calls.c[n]).label(n) for n in _SUMMED)]
    billed = calls.c.billed, *within(calls, shop, since)

    def grouped(*names: str) -> sa.Select[Any]:
        keys = [calls.c[name] for name in names]
        return sa.select(*keys, *sums).where(*billed).group_by(*keys)

    def numbers(row: sa.RowMapping) -> Counter[str]:
        return Counter({each.name: int(row[each.name]) for each in sums})

    total = Counter[str]()
    groups: dict[str, dict[str, Counter[str]]] = {by: defaultdict(Counter) for by in HEADINGS}
    for row in connection.execute(grouped(*HEADINGS)).mappings():
        total += numbers(row)
        for by in HEADINGS:
            groups[by][row[by]] += numbers(row)
    rows = [_row("total", "all", total)]
    rows += [_row(by, *each) for by in HEADINGS for each in sorted(groups[by].items())]

    threads = grouped("shop", "thread").where(calls.c.thread != "").limit(COSTLIEST_THREADS)
    threads = threads.order_by(sa.desc("picodollars"), sa.desc("input_tokens"))
    for row in connection.execute(threads).mappings():
        rows.append(_row("thread", f"{row['shop']}/{row['thread']}", numbers(row)))
    return rows


def savings(connection: sa.Connection, shop: str | None, since: float) -> list[Row]:
    """Estimates: the bill with the full history, and the dollars that each layer took off it.
    `usd` is None if a turn's price is unknown, and `known_usd` is the sum of the other turns."""
    full = turns.c.full["usd"].as_float()
    wanted = {("estimate", "full_history"): full}
    wanted |= {("saved", layer): turns.c.saved[layer].as_float() for layer in LAYERS}
    wanted["saved_by_cheaper_model", "routing"] = turns.c.saved["routing"].as_float()
    sums = sa.select(sa.func.count() - sa.func.count(full), *map(sa.func.sum, wanted.values()))
    unpriced, *found = connection.execute(sums.where(*within(turns, shop, since))).one()
    return [
        {"by": by, "name": name, "usd": None if unpriced else usd, "known_usd": usd}
        for (by, name), usd in zip(wanted, (round(each or 0, 9) for each in found), strict=True)
    ]


def within(table: sa.Table, shop: str | None, since: float) -> list[sa.ColumnElement[bool]]:
    return [table.c.at >= since, *([table.c.shop == shop] if shop else [])]


def _row(by: str, name: str, sums: Counter[str]) -> Row:
    known = sums["picodollars"] / PICO
    return {
        "by": by,
        "name": name,
        **{column: sums[column] for column in ("calls", *Usage._fields)},
        "usd": None if sums["unpriced"] else known,
        "estimated_calls": sums["estimated"],
        "known_usd": known,
        "unpriced_calls": sums["unpriced"],
    }
