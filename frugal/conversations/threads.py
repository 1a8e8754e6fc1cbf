"""Threads as a whole: who owns one, and listing them."""

import time
from typing import Any

import sqlalchemy as sa

from frugal.actions.actions import OPEN, actions
from frugal.actions.tickets import IS_OPEN, tickets
from frugal.errors import FrugalError
from frugal.session import Identity
from frugal.storage.database import add_once
from frugal.storage.transcript import PLACE, same_thread, threads

Thread = dict[str, Any]


def _any_of(table: sa.Table, *conditions: sa.ColumnElement[bool]) -> sa.Exists:
    return sa.exists().where(same_thread(table), *conditions)


def has_actions(statuses: tuple[str, ...]) -> sa.Exists:
    return _any_of(actions, actions.c.status.in_(statuses))


IS_HANDED_OFF = _any_of(tickets, IS_OPEN)
_HAS_ACTIONS = has_actions(OPEN).label("has_actions")
_OVERVIEW = sa.select(threads, IS_HANDED_OFF.label("handed_off"), _HAS_ACTIONS).select_from(threads)
_ELSEWHERE = sa.exists().where(
    actions.c.shop == threads.c.shop,
    actions.c.customer == threads.c.customer,
    actions.c.status.in_(OPEN),
)
_ONE = _OVERVIEW.filter_by(**PLACE).add_columns(_ELSEWHERE.label("customer_has_actions"))


def find(connection: sa.Connection, shop: str, thread: str) -> Thread | None:
    row = connection.execute(_ONE, {"shop": shop, "thread": thread}).first()
    return row._asdict() if row else None


def require(connection: sa.Connection, shop: str, thread: str) -> Thread:
    if found := find(connection, shop, thread):
        return found
    raise FrugalError(f"Shop {shop!r} has no thread {thread!r}. See `frugal threads list`.")


def listing(connection: sa.Connection, shop: str, customer: str | None = None) -> list[Thread]:
    """Latest first. `customer` may also be the email address that a visitor gave."""
    query = _OVERVIEW.where(threads.c.shop == shop).order_by(threads.c.updated.desc())
    if customer is not None:
        gave_it = _any_of(tickets, sa.func.lower(tickets.c.email) == customer.lower())
        query = query.where((threads.c.customer == customer) | (gave_it & ("@" in customer)))
    return [row._asdict() for row in connection.execute(query)]


def create(connection: sa.Connection, who: Identity, thread: str, domain: str) -> Thread:
    """Start a thread, unless another run just has."""
    row = {"shop": who.shop, "thread": thread, "domain": domain, "customer": who.customer}
    add_once(connection, threads, {**row, "updated": time.time()})
    check_owner(found := require(connection, who.shop, thread), who, domain)
    return found


def check_owner(thread: Thread, who: Identity, domain: str) -> None:
    """Staff may run any of their shop's threads."""
    may_run = who.role == "staff" or thread["customer"] == who.customer
    if thread["domain"] != domain or not may_run:
        raise another_customers(thread["thread"])


def another_customers(thread: str) -> FrugalError:
    return FrugalError(f"Thread {thread!r} is another customer's or domain's. Use another.")
