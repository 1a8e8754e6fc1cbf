"""How conversations went: what they cost, whether they needed a person, and how they were rated."""

import time
from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

from frugal.actions.actions import audit
from frugal.actions.staff import written
from frugal.actions.tickets import tickets
from frugal.cost import control, reports
from frugal.cost.budget import refusals
from frugal.cost.ledger import calls, turns
from frugal.cost.meter import PICO
from frugal.cost.reports import Row, within
from frugal.storage.database import declare, put, text_key
from frugal.storage.transcript import same_thread

ENOUGH = 30  # conversations for an interval
LATEST = 5  # conversations that are named for each sign
ENDINGS = "no_person", "with_person", "rated_down", "refused", "failed"

ratings = declare(
    "frugal_ratings",
    *text_key("shop", "thread"),
    sa.Column("message", sa.Text, primary_key=True),  # the reply's id
    sa.Column("up", sa.Boolean, nullable=False),
    sa.Column("at", sa.Double, nullable=False),
)
# The signs that the agent could not answer: a thread has such a row in that table.
SIGNS = {
    "rated_down": (ratings, ~ratings.c.up),
    "handed_off": (tickets, sa.true()),
    "refused": (refusals, sa.true()),
}


def rate(connection: sa.Connection, shop: str, thread: str, message: str, up: bool | None) -> None:
    """None takes a rating back."""
    key = {"shop": shop, "thread": thread, "message": message}
    if up is None:
        connection.execute(ratings.delete().filter_by(**key))
    else:
        put(connection, ratings, key | {"up": up, "at": time.time()})


def ratings_of(connection: sa.Connection, shop: str, thread: str) -> dict[str, bool]:
    rows = connection.execute(ratings.select().filter_by(shop=shop, thread=thread))
    return {row.message: row.up for row in rows}


def report(connection: sa.Connection, shop: str | None, since: float) -> list[Row]:
    """The rows of `frugal costs` and of the desk's Spend. A conversation counts under one ending,
    and under every sign that it shows."""
    rows = [*reports.spending(connection, shop, since), *reports.savings(connection, shop, since)]
    conversations = connection.execute(_conversations(shop, since)).all()
    for ending in ENDINGS:
        found = [each for each in conversations if each.ending == ending]
        share = len(found) / len(conversations) if conversations else None
        rows.append(_row("ended", ending, found, share=share))
    for sign in SIGNS:
        found = [each for each in conversations if getattr(each, sign)]
        latest = " ".join(f"{each.shop}/{each.thread}" for each in found[:LATEST])
        rows.append(_row("unanswered", sign, found, latest=latest))
    for name, arm in ("savings_on", 0), ("control", 1):
        if found := [each for each in conversations if each.arm == arm]:
            rows.append(_arm(name, found))
    return rows


def _arm(name: str, conversations: Sequence[Any]) -> Row:
    """`usd` is the mean cost of a conversation, `handed_off` the share that were handed off, and
    `rated_up` the share of the `rated` ones with no answer rated down. Each has `_low` and `_high`
    for its 95% interval, which are None while there are too few conversations. Those that were
    refused or failed would pass for cheap ones, so they count only as `unserved`."""
    served = [each for each in conversations if each.ending not in ("refused", "failed")]
    rated = [each for each in served if each.rated]
    row = _row("arm", name, served, rated=len(rated), unserved=len(conversations) - len(served))
    low = high = None
    if row["usd"] is not None and (count := len(served)) >= ENOUGH:
        squares = sum(each.usd**2 for each in served)
        low, high = control.mean_interval(row["usd"] * count, squares, count)
    row |= {"usd_low": low, "usd_high": high}
    row |= _share("handed_off", [each.handed_off for each in served])
    return row | _share("rated_up", [not each.rated_down for each in rated])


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
    cost = sa.func.coalesce(paid.c.usd, 0.0).label("usd"), paid.c.unpriced
    facts = *signs.values(), ending.label("ending"), has_row(ratings).label("rated")
    joined = threads.outerjoin(paid, same_thread(paid, threads))
    return sa.select(threads, *facts, *cost).select_from(joined).order_by(threads.c.at.desc())


def _row(by: str, name: str, conversations: Sequence[Any], **more: Any) -> Row:
    """`usd` is the mean cost of a conversation, or None if any price is unknown."""
    is_known = conversations and not any(each.unpriced for each in conversations)
    usd = sum(each.usd for each in conversations) / len(conversations) if is_known else None
    return {"by": by, "name": name, "conversations": len(conversations), **more, "usd": usd}


def _share(name: str, flags: list[bool]) -> Row:
    hits, count = sum(flags), len(flags)
    low, high = control.share_interval(hits, count) if count >= ENOUGH else (None, None)
    return {name: hits / count if count else None, f"{name}_low": low, f"{name}_high": high}
