"""Rate limits, counted in the database so that they hold across instances."""

import time
from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import sqlalchemy as sa

from frugal.storage.database import INSERTS, declare
from frugal.text import digest_of

MINUTE, HOUR, DAY = 60, 3600, 86_400

rates = declare(
    "frugal_rates",
    sa.Column("owner", sa.Text, primary_key=True),  # a digest, as it outlives `frugal forget`
    sa.Column("since", sa.Double, nullable=False),
    sa.Column("used", sa.Integer, nullable=False),
)


class OverLimit(Exception):
    """Its arguments are a message, and the seconds to wait."""


class Limit(NamedTuple):
    owner: str
    most: int
    seconds: int
    unit: str = "messages"


def count(connection: sa.Connection, limits: Sequence[Limit]) -> None:
    """Count one request against each limit, or raise OverLimit. The refusal rolls the
    transaction back, so one person's refused requests use up no limit that others share."""
    now, statement = time.time(), _counting(connection.dialect.name)
    for owner, most, seconds, unit in limits:
        key = digest_of(f"{seconds} {owner}")
        values = {"owner": key, "since": now, "used": 1, "oldest": now - seconds}
        used, since = connection.execute(statement, values).one()
        if used > most:
            wait = int(since + seconds + 1 - now)
            period = {MINUTE: "a minute", HOUR: "an hour", DAY: "a day"}[seconds]
            raise OverLimit(f"The limit is {most} {unit} {period}. Wait {wait} s.", wait)


@cache
def _counting(dialect: str) -> Any:
    """Building a statement costs more than running it."""
    insert = INSERTS[dialect](rates)
    is_current = rates.c.since > sa.bindparam("oldest")
    changes = {
        "used": sa.case((is_current, rates.c.used + 1), else_=1),
        "since": sa.case((is_current, rates.c.since), else_=insert.excluded.since),
    }
    counting = insert.on_conflict_do_update(index_elements=["owner"], set_=changes)
    return counting.returning(rates.c.used, rates.c.since)


def prune(connection: sa.Connection) -> None:
    connection.execute(rates.delete().where(rates.c.since < time.time() - DAY))
