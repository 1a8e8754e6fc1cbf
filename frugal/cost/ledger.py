"""One row for every model call and for every turn, and each shop's running totals.

A call is entered before it is sent, as an estimate, and settled when it ends. If its process dies,
the estimate stands. `requests.py` fills and reads the columns that say what a call was sent.
"""

import time
from datetime import datetime
from typing import Any, NamedTuple

import sqlalchemy as sa

from frugal.cost.meter import Usage
from frugal.settings.models import Budget, zone_named
from frugal.storage.database import declare, text_key, texts

AMOUNTS = *Usage._fields, "picodollars", "unpriced", "estimated"
NOT_BILLED = dict.fromkeys(AMOUNTS, 0) | {"billed": False}
# What may hold a customer's words, or lead to them. `forget` empties these columns.
PERSONAL = "error", "head", "base", "shared", "added", "length", "checksum"


class Cost(NamedTuple):
    picodollars: int = 0
    tokens: int = 0

    def in_unit(self, unit: str) -> int:
        return self.tokens if unit == "tokens" else self.picodollars


def _take_in_requests(connection: sa.Connection) -> None:
    """Format 2 kept requests in a table of their own, which alone had the unbilled calls."""
    connection.exec_driver_sql("DROP TABLE IF EXISTS frugal_holds")  # format 1's; now columns
    connection.exec_driver_sql("DROP INDEX IF EXISTS frugal_ledger_by_thread")
    if not sa.inspect(connection).has_table("frugal_requests"):
        return
    old = sa.Table("frugal_requests", sa.MetaData(), autoload_with=connection)
    same = [calls.c[name] == old.c[name] for name in ("shop", "thread", "at", "id")]
    about = old.c["shop", "thread", "id", "at", "turn", "model", "purpose", "outcome"]
    blank = NOT_BILLED | {"day": "", "provider": "", "tier": "", "seconds": 0}
    unbilled = sa.select(*about, *map(sa.literal, blank.values())).where(~sa.exists().where(*same))
    connection.execute(calls.insert().from_select([*about.keys(), *blank], unbilled))
    moved = {name: old.c[name] for name in PERSONAL if name in old.c}
    connection.execute(calls.update().where(*same).values(moved))
    old.drop(connection)


calls = declare(
    "frugal_ledger",
    sa.Column("at", sa.Double, nullable=False),
    sa.Column("day", sa.Text, nullable=False),  # in the shop's time zone
    *texts("shop", "thread", "turn", "provider", "model", "purpose", "tier", "outcome"),
    *(sa.Column(name, sa.BigInteger, nullable=False) for name in AMOUNTS),
    sa.Column("seconds", sa.Double, nullable=False),
    sa.Column("id", sa.Text),  # none in format 1
    # False if the provider refused the call or never got it. Its amounts are then zero.
    sa.Column("billed", sa.Boolean, nullable=False, server_default=sa.true()),
    # Until the call is settled: the most that it could cost, and when to stop waiting for it.
    sa.Column("held_picodollars", sa.BigInteger),
    sa.Column("held_tokens", sa.BigInteger),
    sa.Column("held_until", sa.Double),
    sa.Column("error", sa.Text),
    # The request, if it was kept.
    sa.Column("head", sa.Text),  # the digest of its system message and tools
    sa.Column("base", sa.Text),  # the id of the call whose messages it starts with
    sa.Column("shared", sa.Integer),  # how many of them
    sa.Column("length", sa.Integer),  # how many messages it has in all
    sa.Column("checksum", sa.BigInteger),  # of them, to tell whether the next call starts so
    sa.Column("added", sa.LargeBinary),  # those that are not shared, compressed
    sa.Index("frugal_ledger_in_thread", "shop", "thread", "at"),
    sa.Index(
        "frugal_ledger_unsettled",
        "shop",
        "held_until",
        sqlite_where=sa.text("held_until IS NOT NULL"),
        postgresql_where=sa.text("held_until IS NOT NULL"),
    ),
    info={"keeps_totals": True, "personal": PERSONAL, "migrations": {3: _take_in_requests}},
)
# Settled calls by month, day and hour, so that a budget check need not add up the ledger.
periods = declare(
    "frugal_totals",
    *text_key("shop", "period"),
    sa.Column("picodollars", sa.BigInteger, nullable=False),
    sa.Column("tokens", sa.BigInteger, nullable=False),
)
# Who answered each turn and why, what it cost, and what each layer saved.
turns = declare(
    "frugal_turns",
    *text_key("turn"),
    *texts("shop", "thread"),
    sa.Column("at", sa.Double, nullable=False),
    sa.Column("start", sa.Integer),  # the position of its first message in the transcript
    sa.Column("control", sa.Boolean),  # its arm; null while there is no control group
    *texts("tier", "reason"),
    sa.Column("model_calls", sa.Integer, nullable=False),
    sa.Column("input_tokens", sa.Integer, nullable=False),
    sa.Column("cached_tokens", sa.Integer, nullable=False),
    sa.Column("output_tokens", sa.Integer, nullable=False),
    sa.Column("usd", sa.Double),  # null where a price is unknown
    sa.Column("full", sa.JSON, nullable=False),  # estimate: input, cached and output tokens, usd
    sa.Column("saved", sa.JSON, nullable=False),  # estimate: dollars by layer
    sa.Column("error", sa.Text),
    sa.Index("frugal_turns_by_thread", "shop", "thread", "at"),
    info={"keeps_totals": True},
)
# What each endpoint's usage reports have shown of its prompt cache; see `prices.py`.
cache_evidence = declare(
    "frugal_cache_evidence", *text_key("endpoint"), sa.Column("evidence", sa.JSON, nullable=False)
)
_RELEASED = {"held_picodollars": None, "held_tokens": None, "held_until": None}
_TOKENS = (calls.c.input_tokens + calls.c.output_tokens).label("tokens")

# Every call runs these, and building a statement costs more than running it.
_ENTER = calls.insert()
_SETTLE = (
    calls.update()
    .where(*(calls.c[name] == sa.bindparam(f"its_{name}") for name in ("shop", "held_until", "id")))
    # A provider's error may quote the customer, who may have been forgotten during the call.
    .values(error=sa.case((calls.c.thread != "", sa.bindparam("cause", type_=sa.Text))))
)
_ADD = sa.text(
    "INSERT INTO frugal_totals (shop, period, picodollars, tokens) VALUES"
    " (:shop, :month, :picodollars, :tokens), (:shop, :day, :picodollars, :tokens),"
    " (:shop, :hour, :picodollars, :tokens) ON CONFLICT (shop, period) DO UPDATE SET"
    " picodollars = frugal_totals.picodollars + excluded.picodollars,"
    " tokens = frugal_totals.tokens + excluded.tokens RETURNING picodollars"
)
_SPENT = sa.select(periods.c.picodollars, periods.c.tokens).filter_by(
    shop=sa.bindparam("shop"), period=sa.bindparam("period")
)


def hour_of(at: float, budget: Budget) -> str:
    """In the shop's own time, such as 2027-01-31T09. Its day and month are prefixes of it."""
    return datetime.fromtimestamp(at, zone_named(budget.timezone)).strftime("%Y-%m-%dT%H")


def record(connection: sa.Connection, call: dict[str, Any], hour: str) -> None:
    """Enter a call. One with `held_until` is left to be settled."""
    connection.execute(_ENTER, call | {"day": hour[:10]})
    if not call.get("held_until"):
        _add(connection, call["shop"], hour, _cost_of(call))


def settle(
    connection: sa.Connection, entry: dict[str, Any], bill: dict[str, Any], budget: Budget
) -> int:
    """Replace an entry's estimate by its bill; a second time, this does nothing. Gives the
    picodollars that the shop has now spent in that hour, or 0 if nothing was added."""
    own = {f"its_{name}": entry[name] for name in ("shop", "held_until", "id")}
    was_open = connection.execute(_SETTLE, bill | _RELEASED | own).rowcount
    hour = hour_of(entry["at"], budget)
    return _add(connection, entry["shop"], hour, _cost_of(bill)) if was_open else 0


def settle_lost(connection: sa.Connection, shop: str, budget: Budget) -> None:
    """Settle, at their estimates, the calls whose processes never came back."""
    lost = calls.update().where(calls.c.shop == shop, calls.c.held_until < time.time())
    lost = lost.returning(calls.c.at, calls.c.picodollars, _TOKENS)
    for at, *cost in connection.execute(lost, _RELEASED).all():
        _add(connection, shop, hour_of(at, budget), Cost(*cost))


def spent(connection: sa.Connection, shop: str, period: str) -> Cost:
    """By settled calls, in a month, day or hour."""
    return Cost(*connection.execute(_SPENT, {"shop": shop, "period": period}).first() or ())


def spent_in_thread(connection: sa.Connection, shop: str, thread: str) -> Cost:
    return _sums(connection, shop, calls.c.thread == thread, calls.c.picodollars, _TOKENS)


def unsettled(connection: sa.Connection, shop: str, *, most: bool = False) -> Cost:
    """The estimates of the calls that are not settled, or the most that they could cost."""
    columns = calls.c["held_picodollars", "held_tokens"] if most else (calls.c.picodollars, _TOKENS)
    return _sums(connection, shop, calls.c.held_until > 0, *columns)


def _sums(connection: sa.Connection, shop: str, which: Any, *columns: Any) -> Cost:
    query = sa.select(*map(sa.func.sum, columns)).where(calls.c.shop == shop, which)
    return Cost(*(int(each or 0) for each in connection.execute(query).one()))


def _cost_of(call: dict[str, Any]) -> Cost:
    return Cost(call["picodollars"], call["input_tokens"] + call["output_tokens"])


def _add(connection: sa.Connection, shop: str, hour: str, cost: Cost) -> int:
    """Gives the hour's picodollars, which are the least of the three totals."""
    names = {"shop": shop, "month": hour[:7], "day": hour[:10], "hour": hour}
    return int(min(connection.scalars(_ADD, names | cost._asdict()).all()))
