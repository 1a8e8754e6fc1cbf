"""Rate limits, counted in the database so that they hold across instances."""

import os
import time
from collections.abc import Sequence
from functools import cache
from hashlib import sha256
from importlib import import_module
from typing import Any, NamedTuple

import sqlalchemy as sa
from starlette.exceptions import HTTPException

from frugal.errors import FrugalError
from frugal.storage.database import metadata

MINUTE, HOUR, DAY = 60, 3600, 86_400

_given = os.getenv("FRUGAL_RATE_LIMIT") or "60"
if not _given.isdecimal():
    raise FrugalError("FRUGAL_RATE_LIMIT must be a whole number of messages a minute.")
PER_MINUTE = int(_given)

rates = sa.Table(
    "frugal_rates",
    metadata,
    sa.Column("owner", sa.Text, primary_key=True),  # a digest, as it outlives `frugal forget`
    sa.Column("since", sa.Double, nullable=False),
    sa.Column("used", sa.Integer, nullable=False),
)


class Limit(NamedTuple):
    owner: str
    most: int
    seconds: int
    unit: str = "messages"


def count(connection: sa.Connection, limits: Sequence[Limit]) -> None:
    """Count one request against each limit, or refuse it with 429. The refusal rolls the
    transaction back, so one person's refused requests use up no limit that others share."""
    now, statement = time.time(), _counting(connection.dialect.name)
    for owner, most, seconds, unit in limits:
        key = sha256(f"{seconds} {owner}".encode()).hexdigest()
        values = {"owner": key, "since": now, "used": 1, "oldest": now - seconds}
        used, since = connection.execute(statement, values).one()
        if used > most:
            wait = int(since + seconds + 1 - now)
            period = {MINUTE: "a minute", HOUR: "an hour", DAY: "a day"}[seconds]
            detail = f"The limit is {most} {unit} {period}. Wait {wait} s."
            raise HTTPException(429, detail, {"retry-after": str(wait)})


@cache
def _counting(dialect: str) -> Any:
    """Building a statement costs more than running it."""
    insert = import_module(f"sqlalchemy.dialects.{dialect}").insert(rates)
    is_current = rates.c.since > sa.bindparam("oldest")
    changes = {
        "used": sa.case((is_current, rates.c.used + 1), else_=1),
        "since": sa.case((is_current, rates.c.since), else_=insert.excluded.since),
    }
    return insert.on_conflict_do_update(index_elements=["owner"], set_=changes).returning(
        *rates.c["used", "since"]
    )


def prune(connection: sa.Connection) -> None:
    connection.execute(rates.delete().where(rates.c.since < time.time() - DAY))
