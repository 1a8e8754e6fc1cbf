"""Lists of conversations, a page at a time: a customer's own, and the staff's inbox."""

from collections.abc import Sequence
from typing import Any, Literal

import sqlalchemy as sa

from frugal.actions.actions import UNDER_WAY, actions
from frugal.actions.staff import taken
from frugal.actions.tickets import IS_OPEN, tickets
from frugal.conversations import search
from frugal.conversations.outcomes import SIGNS
from frugal.storage.database import declare, text_key, upsert
from frugal.storage.transcript import messages, same_thread, threads

PAGE = 30
PREVIEW_CHARS = 140
FROM = "from:"  # a search for one customer's conversations, which reads no message

Folder = Literal["approvals", "hand_offs", "all", "rated_down", "handed_off", "refused"]
Reader = Literal["customer", "staff"]
Row = dict[str, Any]

reads = declare(
    "frugal_reads",
    *text_key("shop", "thread"),
    sa.Column("reader", sa.Text, primary_key=True),  # staff share one mark
    sa.Column("length", sa.Integer, nullable=False),  # how much of the transcript was read
)

_TEXT = messages.c.message["content"].as_string()
_HAS_EMAIL = tickets.c.email != ""
_IS_WAITING = actions.c.status.in_(UNDER_WAY)
# What waits for staff: a thread has such a row in that table, since that time.
QUEUES = {
    "approvals": (actions, _IS_WAITING, actions.c.created),
    "hand_offs": (tickets, IS_OPEN, tickets.c.opened),
}


def _first(column: Any, table: sa.Table, *conditions: Any, order: Any = None) -> Any:
    """A value from the first of the thread's rows in another table."""
    query = sa.select(column).where(same_thread(table), *conditions).order_by(order).limit(1)
    return query.correlate_except(table).scalar_subquery()


def _is_unread(reader: Reader, kind: str) -> Any:
    read = sa.func.coalesce(_first(reads.c.length, reads, reads.c.reader == reader), 0)
    # A message with no time is from before there were marks, and counts as read.
    is_new = messages.c.kind == kind, messages.c.position >= read, messages.c.at.is_not(None)
    return _first(messages.c.position, messages, *is_new).is_not(None).label("unread")


def _preview(order: Any) -> Any:
    start = sa.func.substr(_TEXT, 1, PREVIEW_CHARS)
    return _first(start, messages, messages.c.kind == "user", order=order).label("preview")


_BY_TIME = sa.select(threads.c.thread, threads.c.updated.label("at"))
_CUSTOMER = sa.bindparam("customer", type_=sa.Text)
# With `shop` hidden in an expression, SQLite finds a customer's rows by the index on `customer`,
# and does not walk all of the shop's in order of time.
_shop_unindexed = threads.c.shop + ""
# Every open chat asks for this every few seconds, so it is built once.
_FOR_CUSTOMER = (
    sa.select(*threads.c["thread", "length", "updated"], _is_unread("customer", "reply"))
    .add_columns(_preview(messages.c.position), threads.c.visitor.is_not(None).label("signed_in"))
    .where((threads.c.customer == _CUSTOMER) | (threads.c.visitor == _CUSTOMER))
    .where(_shop_unindexed == sa.bindparam("shop"), threads.c.domain == sa.bindparam("domain"))
    .where(sa.func.length(threads.c.thread) == 36)  # the terminal's threads are not UUIDs
    .order_by(threads.c.updated.desc())
    .offset(sa.bindparam("offset"))
    .limit(PAGE + 1)
)
_FOR_STAFF = sa.select(
    *threads.c["thread", "customer", "domain", "length", "updated"],
    _is_unread("staff", "user"),
    _preview(messages.c.position.desc()),
    _first(actions.c.text, actions, _IS_WAITING, order=actions.c.created).label("approval"),
    _first(sa.func.min(actions.c.created), actions, _IS_WAITING).label("approval_since"),
    _first(tickets.c.opened, tickets, IS_OPEN).label("hand_off_since"),
    _first(taken.c.staff, taken).label("taken_by"),
    _first(tickets.c.email, tickets, _HAS_EMAIL, order=tickets.c.opened.desc()).label("email"),
    *(_first(sa.literal(1), *where).is_not(None).label(name) for name, where in SIGNS.items()),
)


def of_customer(
    connection: sa.Connection, shop: str, customer: str, domain: str, offset: int = 0
) -> Row:
    whose = {"shop": shop, "customer": customer, "domain": domain, "offset": offset}
    rows = [row._asdict() for row in connection.execute(_FOR_CUSTOMER, whose)]
    return {"threads": rows[:PAGE], "more": len(rows) > PAGE}


def page(
    connection: sa.Connection, shop: str, folder: Folder, query: str, after: str | None
) -> Row:
    """What waits comes oldest first, and the rest newest first. A search looks in every folder.
    `after` is the last page's `next`: with a cursor, no row is skipped when one is decided."""
    found = _listed(connection, shop, folder, query, after)
    if is_search := bool(query and not found and not query.startswith(FROM)):
        before = int(float(after.partition(",")[0])) if after else 2**62
        found = search.find(connection, shop, query, PAGE + 1, before)
    rows = overview(connection, shop, names := [row.thread for row in found[:PAGE]])
    for name in rows if is_search else ():
        rows[name]["match"] = search.excerpt(connection, shop, name, query)
    last = found[PAGE - 1] if len(found) > PAGE else None
    return {
        "threads": [rows[name] for name in names if name in rows],
        "next": last and f"{last.at!r},{last.thread}",
    }


def _listed(
    connection: sa.Connection, shop: str, folder: Folder, query: str, after: str | None
) -> Sequence[Any]:
    """A page and one more of a folder's threads, or of those that the query names."""
    members = _BY_TIME.filter_by(shop=shop, thread=query) if query else _members(shop, folder)
    if query.startswith(FROM):
        customer = query.removeprefix(FROM).strip()
        members = _BY_TIME.where(threads.c.customer == customer, _shop_unindexed == shop)
    listed, is_queue = members.subquery(), folder in QUEUES and not query
    key = listed.c.at, listed.c.thread
    some = sa.select(listed).order_by(*(key if is_queue else map(sa.desc, key))).limit(PAGE + 1)
    if after:
        at, _, thread = after.partition(",")
        here, cursor = sa.tuple_(*key), (float(at), thread)
        some = some.where(here > cursor if is_queue else here < cursor)
    return connection.execute(some).all()


def counts(connection: sa.Connection, shop: str) -> dict[str, int | None]:
    count = sa.select(sa.func.count()).select_from
    return {name: connection.scalar(count(_members(shop, name).subquery())) for name in QUEUES}


def overview(connection: sa.Connection, shop: str, names: list[str]) -> dict[str, Row]:
    query = _FOR_STAFF.where(threads.c.shop == shop, threads.c.thread.in_(names))
    return {row.thread: row._asdict() for row in connection.execute(query)}


def mark_read(connection: sa.Connection, thread: Row, reader: Reader, to: int) -> None:
    """A mark only moves forward."""
    key, to = {"shop": thread["shop"], "thread": thread["thread"]}, min(to, thread["length"])
    insert = upsert(connection, reads).values(**key, reader=reader, length=to)
    forward = {"set_": {"length": to}, "where": reads.c.length < to}
    connection.execute(insert.on_conflict_do_update(index_elements=reads.primary_key, **forward))


def _members(shop: str, folder: str) -> sa.Select[Any, Any]:
    """A folder's threads, each with the time by which it is sorted."""
    if folder in QUEUES:
        table, is_member, since = QUEUES[folder]
        query = sa.select(table.c.thread, sa.func.min(since).label("at"))
        return query.where(table.c.shop == shop, is_member).group_by(table.c.thread)
    query = _BY_TIME.filter_by(shop=shop)
    if folder in SIGNS:
        table, is_sign = SIGNS[folder]
        members = sa.select(table.c.thread).where(table.c.shop == shop, is_sign)
        return query.where(threads.c.thread.in_(members))
    return query
