"""The server's side of rate limits: a request past one gets 429."""

import os
from collections.abc import Sequence

import sqlalchemy as sa
from starlette.exceptions import HTTPException

from frugal.errors import FrugalError
from frugal.storage import limits
from frugal.storage.limits import DAY, HOUR, MINUTE, Limit, prune

__all__ = ["DAY", "HOUR", "MINUTE", "PER_MINUTE", "Limit", "count", "prune"]

_given = os.getenv("FRUGAL_RATE_LIMIT") or "60"
if not _given.isdecimal():
    raise FrugalError("FRUGAL_RATE_LIMIT must be a whole number of messages a minute.")
PER_MINUTE = int(_given)


def count(connection: sa.Connection, each: Sequence[Limit]) -> None:
    try:
        limits.count(connection, each)
    except limits.OverLimit as over:
        detail, wait = over.args
        raise HTTPException(429, detail, {"retry-after": str(wait)}) from None
