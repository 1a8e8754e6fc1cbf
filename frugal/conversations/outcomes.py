"""How conversations went: what they cost, whether they needed a person, and how they were rated."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

from frugal.actions.actions import audit
from frugal.actions.staff import written
from frugal.actions.tickets import tickets
from frugal.cost import control, reports
from frugal.cost.ledger import calls
from frugal.cost.prices import PICO
from frugal.cost.ratings import ratings
from frugal.cost.refusals import refusals
from frugal.cost.reports import Row, within
from frugal.cost.turns import turns

ENOUGH = 30  # conversations for an interval
LATEST = 5  # conversations that are named for each sign
ENDINGS = "no_person", "with_person", "rated_down", "refused", "failed"
# The signs that the agent could not answer: a thread has such a row in that table.
SIGNS = {
    "rated_down": (ratings, ~ratings.c.up),
    "handed_off": (tickets, sa.true()),
    "refused": (refusals, sa.true()),
}


def report(connection: sa.Connection, shop: str | None, since: float) -> list[Row]:
    """The rows of `frugal costs` and of the desk's Spend."""
    period = connection, shop, since
    each = connection.execute(_conversations(shop, since)).all()
    outcomes = *_endings(each), *_unanswered(each), *_arms(each)
    return [*reports.spending(*period), *reports.savings(*period), *outcomes]


def _endings(conversations: Sequence[Any]) -> list[Row]:
    """Each conversation counts under one ending. `usd` is the mean cost of one."""
    ended = defaultdict(list)
    for each in conversations:
        ended[each.ending].append(each)
    return [
        {"by": "ended", "name": name, "conversations": len(ended[name])}
        | {"share": len(ended[name]) / len(conversations) if conversations else None}
        | {"usd": _mean_usd(ended[name])}
        for name in ENDINGS
    ]


def _unanswered(conversations: Sequence[Any]) -> list[Row]:
    """A conversation counts under every sign that it shows."""
    rows = []
    for sign in SIGNS:
        found = [each for each in conversations if getattr(each, sign)]
        latest = " ".join(f"{each.shop}/{each.thread}" for each in found[:LATEST])
        row = {"by": "unanswered", "name": sign, "conversations": len(found), "latest": latest}
        rows.append(row | {"usd": _mean_usd(found)})
    return rows


def _arms(conversations: Sequence[Any]) -> list[Row]:
    """A row for each arm, or none if there has been no control group.

    `usd` is the mean cost of a conversation, `handed_off` the share that were handed off, and
    `rated_up` the share of the `rated` ones with no answer rated down. Each has `_low` and `_high`
    for its 95% interval, which are None while there are too few conversations. Those that were
    refused or failed would pass for cheap ones, so they count only as `unserved`.
    """
    rows = []
    for name, arm in ("savings_on", 0), ("control", 1):
        if not (whole := [each for each in conversations if each.arm == arm]):
            continue
        served = [each for each in whole if each.ending not in ("refused", "failed")]
        rated, usd = [each for each in served if each.rated], _mean_usd(served)
        low = high = None
        if usd is not None and (count := len(served)) >= ENOUGH:
            low, high = control.mean_interval(usd * count, sum(e.usd**2 for e in served), count)
        rows.append(
            {"by": "arm", "name": name, "conversations": len(served), "rated": len(rated)}
            | {"unserved": len(whole) - len(served), "usd": usd, "usd_low": low, "usd_high": high}
            | _share("handed_off", [each.handed_off for each in served])
            | _share("rated_up", [not each.rated_down for each in rated])
        )
    return rows


def _conversations(shop: str | None, since: float) -> sa.Select[*tuple[Any, ...]]:
    """A row for each thread with a turn in the period, latest first."""

    def by_thread(table: sa.Table, **columns: Any) -> sa.Subquery:
        key, labelled = (table.c.shop, table.c.thread), (v.label(k) for k, v in columns.items())
        in_period = table.c.thread != "", *within(table, shop, since)
        return sa.select(*key, *labelled).where(*in_period).group_by(*key).subquery()

    def has_row(table: sa.Table, *conditions: Any) -> Any:
        listed = sa.select(table.c.shop, table.c.thread).where(*conditions)
        return sa.tuple_(threads.c.shop, threads.c.thread).in_(listed)

    # A thread whose turns were not all in one arm, as when the share was changed, is in neither.
    arm = sa.func.coalesce(sa.cast(turns.c.control, sa.Integer), -1)
    one_arm = sa.case((sa.func.min(arm) == sa.func.max(arm), sa.func.min(arm)))
    failed_at = sa.func.max(turns.c.at).filter(turns.c.reason == "unavailable")
    threads = by_thread(turns, arm=one_arm, at=sa.func.max(turns.c.at), failed_at=failed_at)
    usd = sa.cast(sa.func.sum(calls.c.picodollars), sa.Double) / float(PICO)
    paid = by_thread(calls, usd=usd, unpriced=sa.func.max(calls.c.unpriced))

    signs = {name: has_row(*where).label(name) for name, where in SIGNS.items()}
    by_staff = (audit.c.status == "waiting") | audit.c.actor.startswith("staff")
    ending = sa.case(
        (signs["refused"], "refused"),
        (signs["handed_off"] | has_row(written) | has_row(audit, by_staff), "with_person"),
        (signs["rated_down"], "rated_down"),
        (threads.c.failed_at == threads.c.at, "failed"),
        else_="no_person",
    )
    query = sa.select(threads, *signs.values(), ending.label("ending"), paid.c.unpriced)
    query = query.add_columns(sa.func.coalesce(paid.c.usd, 0.0).label("usd"))
    same = (paid.c.shop == threads.c.shop) & (paid.c.thread == threads.c.thread)
    query = query.add_columns(has_row(ratings).label("rated")).outerjoin_from(threads, paid, same)
    return query.order_by(threads.c.at.desc())


def _mean_usd(conversations: Sequence[Any]) -> float | None:
    is_known = conversations and not any(each.unpriced for each in conversations)
    return sum(each.usd for each in conversations) / len(conversations) if is_known else None


def _share(name: str, flags: list[bool]) -> Row:
    hits, count = sum(flags), len(flags)
    low, high = control.share_interval(hits, count) if count >= ENOUGH else (None, None)
    return {name: hits / count if count else None, f"{name}_low": low, f"{name}_high": high}
