"""What was spent, what is estimated to have been saved, and what a month would cost."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from datetime import date, datetime, time, timedelta
from typing import Any, NamedTuple

import sqlalchemy as sa

from frugal.cost.ledger import calls, turns
from frugal.cost.meter import PICO, Usage
from frugal.cost.prices import Pricing
from frugal.cost.savings import LAYERS
from frugal.errors import FrugalError
from frugal.settings.context import ContextSettings
from frugal.settings.models import Budget, ModelSettings, zone_named

HEADINGS = "day", "shop", "provider", "model", "purpose", "tier"
COSTLIEST_THREADS = 10
_SUMMED = *Usage._fields, "picodollars", "unpriced", "estimated"

Row = dict[str, Any]  # `by` is its heading, such as "model", and `name` says which


class Tokens(NamedTuple):
    """Of one conversation."""

    input_tokens: float  # includes the cached ones
    cached_tokens: float
    output_tokens: float


def last_days(count: int, budget: Budget) -> tuple[list[date], float]:
    """Today and the whole days before it, in the ledger's time zone, and when they began."""
    zone = zone_named(budget.timezone)
    today = datetime.now(zone).date()
    days = [today - timedelta(back) for back in reversed(range(count))]
    return days, datetime.combine(days[0], time(), zone).timestamp()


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


def mean_tokens(connection: sa.Connection, shop: str | None) -> tuple[int, Tokens, Tokens]:
    """How many conversations are on record, and their mean tokens before and after saving."""
    known = [*within(turns, shop, 0), turns.c.thread != "", turns.c.tier != "none"]
    threads = sa.select(turns.c.shop, turns.c.thread).where(*known).distinct().subquery()
    if not (count := connection.scalar(sa.select(sa.func.count()).select_from(threads))):
        raise FrugalError(
            "No conversation is on record. Hold some with `frugal chat`, or give token counts: "
            "--before INPUT,CACHED,OUTPUT --after INPUT,CACHED,OUTPUT."
        )

    def means(columns: Iterable[Any]) -> Tokens:
        sums = connection.execute(sa.select(*map(sa.func.sum, columns)).where(*known)).one()
        return Tokens(*(float(each) / count for each in sums))

    before = means(turns.c.full[name].as_float() for name in Tokens._fields)
    return count, before, means(turns.c[name] for name in Tokens._fields)


def project(
    models: Sequence[str], settings: ModelSettings, count: int, before: Tokens, after: Tokens
) -> list[Row]:
    """The bill for so many conversations on each model, with the full history and without."""
    rows = []
    for model in models:
        provider, _, bare = model.partition(":")
        rates = Pricing(model, "", settings, ContextSettings()).rates()
        rates = rates or Pricing(bare, provider, settings, ContextSettings()).rates()
        was, now = (
            rates.usd(sent - cached, cached, output) * count if rates else None
            for sent, cached, output in (before, after)
        )
        saved = round(100 * (1 - now / was), 1) if was and now is not None else None
        was, now = was and round(was, 2), now and round(now, 2)
        rows.append({"model": model, "before_usd": was, "after_usd": now, "saved_percent": saved})
    return rows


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
