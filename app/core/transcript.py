"""Every message of every thread, whole and in order. What a model sees is derived from it.

A stored message may carry `meta`, which no provider sees: `tool` on a result, `cards` on a reply,
`staff` on what a person wrote, and `id` on all that a customer sees.
"""

import time
from collections.abc import Sequence

import sqlalchemy as sa

from app.core.messages import Message
from app.core.storage import metadata

threads = sa.Table(
    "frugal_threads",
    metadata,
    sa.Column("shop", sa.Text, primary_key=True),
    sa.Column("thread", sa.Text, primary_key=True),
    sa.Column("domain", sa.Text, nullable=False),
    sa.Column("customer", sa.Text, index=True),
    sa.Column("length", sa.Integer, nullable=False, default=0),
    sa.Column("updated", sa.Double, nullable=False),
)
messages = sa.Table(
    "frugal_messages",
    metadata,
    sa.Column("shop", sa.Text, primary_key=True),
    sa.Column("thread", sa.Text, primary_key=True),
    sa.Column("position", sa.Integer, primary_key=True),
    sa.Column("kind", sa.Text, nullable=False),  # user, reply, call, or tool:NAME
    sa.Column("message", sa.JSON, nullable=False),
)

_MINE = (messages.c.shop == sa.bindparam("s")) & (messages.c.thread == sa.bindparam("t"))
_GROW = (
    threads.update()
    .where(threads.c.shop == sa.bindparam("s"), threads.c.thread == sa.bindparam("t"))
    .values(length=threads.c.length + sa.bindparam("added"), updated=sa.bindparam("now"))
    .returning(threads.c.length)
)
_INSERT = messages.insert()
_SINCE = (
    sa.select(messages.c.message)
    .where(_MINE, messages.c.position >= sa.bindparam("start"))
    .order_by(messages.c.position)
)
_LATEST = (
    sa.select(messages.c.position, messages.c.message)
    .where(_MINE, messages.c.kind == sa.bindparam("kind"))
    .order_by(messages.c.position.desc())
    .limit(sa.bindparam("most"))
)


def append(connection: sa.Connection, shop: str, thread: str, new: Sequence[Message]) -> None:
    if not new:
        return
    # The UPDATE locks the thread's row, so two writers never take the same positions.
    grown = {"s": shop, "t": thread, "added": len(new), "now": time.time()}
    start = connection.execute(_GROW, grown).scalar_one() - len(new)
    rows = [
        {"shop": shop, "thread": thread, "position": at, "kind": kind_of(each), "message": each}
        for at, each in enumerate(new, start)
    ]
    connection.execute(_INSERT, rows)


def read(connection: sa.Connection, shop: str, thread: str, start: int = 0) -> list[Message]:
    return list(connection.scalars(_SINCE, {"s": shop, "t": thread, "start": start}))


def latest(
    connection: sa.Connection, shop: str, thread: str, kind: str, most: int = 1
) -> list[tuple[int, Message]]:
    """The last messages of one kind with their positions, newest first."""
    rows = connection.execute(_LATEST, {"s": shop, "t": thread, "kind": kind, "most": most})
    return [(position, message) for position, message in rows]


def kind_of(message: Message) -> str:
    if message["role"] == "tool":
        return f"tool:{message['meta']['tool']}"
    if message["role"] == "assistant":
        return "call" if message.get("tool_calls") else "reply"
    return "user"


def for_model(message: Message) -> Message:
    return {key: value for key, value in message.items() if key != "meta"}
