"""The turns that a budget refused, so that staff can see how many customers it turns away."""

from typing import NamedTuple

import sqlalchemy as sa

from frugal.cost.meter import Payer
from frugal.storage.database import add_once, declare, text_key
from frugal.storage.transcript import same_thread, threads

refusals = declare(
    "frugal_refusals",
    *text_key("shop", "day", "turn"),
    sa.Column("thread", sa.Text, nullable=False),
    sa.Column("setting", sa.Text, nullable=False),  # such as day_usd
    sa.Column("size", sa.Double, nullable=False),  # of that limit, at the time
    sa.Index("frugal_refusals_by_thread", "shop", "thread"),
    info={"keeps_totals": True},
)


class Refused(NamedTuple):
    turns: int = 0
    customers: int = 0
    highest_limit: float = -1  # under which any was refused


def record(connection: sa.Connection, payer: Payer, day: str, setting: str, size: int) -> None:
    row = {"shop": payer.shop, "day": day, "turn": payer.turn, "thread": payer.thread}
    add_once(connection, refusals, row | {"setting": setting, "size": size})


def by_setting(connection: sa.Connection, shop: str, period: str) -> dict[str, Refused]:
    """In a day or month. A visitor with no name counts once for each thread."""
    own = refusals.c
    customers = sa.func.count(sa.func.coalesce(threads.c.customer, own.thread).distinct())
    query = sa.select(own.setting, sa.func.count(), customers, sa.func.max(own.size))
    query = query.outerjoin(threads, same_thread(refusals)).group_by(own.setting)
    in_period = own.shop == shop, own.day.between(period[:10], f"{period}-31"[:10])
    return {name: Refused(*rest) for name, *rest in connection.execute(query.where(*in_period))}
