"""Every paid call, and each shop's running totals."""

from datetime import UTC, datetime
from typing import Any
from zoneinfo import ZoneInfo

import sqlalchemy as sa

from app.core.llm.meter import Usage
from app.core.llm.settings import Budget
from app.core.storage import metadata

calls = sa.Table(
    "frugal_ledger",
    metadata,
    sa.Column("at", sa.Double, nullable=False),
    sa.Column("day", sa.Text, nullable=False),  # in the shop's time zone
    *(
        sa.Column(name, sa.Text, nullable=False)
        for name in ("shop", "thread", "turn", "provider", "model", "purpose", "tier", "outcome")
    ),
    *(
        sa.Column(name, sa.BigInteger, nullable=False)
        for name in (*Usage._fields, "picodollars", "unpriced", "estimated")
    ),
    sa.Column("seconds", sa.Double, nullable=False),
    sa.Index("frugal_ledger_by_thread", "shop", "thread"),
    info={"keeps_totals": True},
)
# Budgets read these: a month is at most 744 rows, however long the ledger is.
hours = sa.Table(
    "frugal_spend",
    metadata,
    sa.Column("shop", sa.Text, primary_key=True),
    sa.Column("hour", sa.Text, primary_key=True),
    sa.Column("picodollars", sa.BigInteger, nullable=False),
    sa.Column("tokens", sa.BigInteger, nullable=False),
)

_INSERT = calls.insert()
# As text, because SQLAlchemy compiles its own upserts anew on every use.
_ADD = sa.text(
    "INSERT INTO frugal_spend (shop, hour, picodollars, tokens)"
    " VALUES (:shop, :hour, :picodollars, :tokens) ON CONFLICT (shop, hour) DO UPDATE SET"
    " picodollars = frugal_spend.picodollars + excluded.picodollars,"
    " tokens = frugal_spend.tokens + excluded.tokens RETURNING picodollars"
)
_SPENT = sa.select(sa.func.sum(hours.c.picodollars), sa.func.sum(hours.c.tokens)).where(
    hours.c.shop == sa.bindparam("shop"),
    hours.c.hour.between(sa.bindparam("first"), sa.bindparam("last")),
)


def hour_of(at: float, budget: Budget) -> str:
    """In the shop's own time, such as 2027-01-31T09. Its day and month are prefixes of it."""
    zone = UTC if budget.timezone == "UTC" else ZoneInfo(budget.timezone)
    return datetime.fromtimestamp(at, zone).strftime("%Y-%m-%dT%H")


def record(connection: sa.Connection, call: dict[str, Any], hour: str) -> int:
    """Returns the shop's picodollars in that hour so far."""
    connection.execute(_INSERT, call | {"day": hour[:10]})
    tokens = call["input_tokens"] + call["output_tokens"]
    return int(connection.execute(_ADD, call | {"hour": hour, "tokens": tokens}).scalar_one())


def spent(connection: sa.Connection, shop: str, period: str) -> tuple[int, int]:
    """Picodollars and tokens in a day or month."""
    day = period[7:]
    span = {"shop": shop, "first": period, "last": f"{period[:7]}{day or '-31'}T23"}
    money, tokens = connection.execute(_SPENT, span).one()
    return int(money or 0), int(tokens or 0)
