"""Every message of every thread, whole and in order. What a model sees is derived from it.

A stored message may carry `meta`, which no provider sees: `tool` and `failed` on a result,
`by_code` on a call that no model made, `cards` and `confirm` on a reply, `notice` on news of an
action, `staff` on what a person wrote, `aside` on what no model need read, `failed` on the apology
for a turn that no model answered, `abandoned` and `edited` after a fork or an edit of the
checkpoint, and `id` on all that a customer sees.
"""

import time
import uuid
import zlib
from base64 import b64decode, b64encode
from collections.abc import Sequence
from typing import Any

import orjson
import sqlalchemy as sa

from frugal.messages import Message, text_of
from frugal.storage.database import declare, text_key

PACKED_FROM = 1000  # characters of a tool's result


class _Packed(sa.TypeDecorator[Message]):
    """Long results are most of a transcript, so they are stored compressed, as `packed`."""

    impl, cache_ok = sa.JSON, True

    def process_bind_param(self, value: Any, dialect: sa.Dialect) -> Any:
        if value["role"] != "tool" or len(value["content"]) < PACKED_FROM:
            return value
        packed = b64encode(zlib.compress(orjson.dumps(value["content"]))).decode()
        return value | {"content": None, "packed": packed}

    def process_result_value(self, value: Any, dialect: sa.Dialect) -> Any:
        if value and "packed" in value:
            value["content"] = orjson.loads(zlib.decompress(b64decode(value.pop("packed"))))
        return value


threads = declare(
    "frugal_threads",
    *text_key("shop", "thread"),
    sa.Column("domain", sa.Text, nullable=False),
    sa.Column("customer", sa.Text, index=True),
    sa.Column("visitor", sa.Text, index=True),  # whom a tool signed in; empty if they had no name
    sa.Column("length", sa.Integer, nullable=False, default=0),
    sa.Column("last_input", sa.Text),  # the id of the customer's latest message
    sa.Column("answered", sa.Integer),  # the length when the agent last finished an answer
    sa.Column("updated", sa.Double, nullable=False),
    sa.Column("indexed", sa.Integer, nullable=False, server_default="0"),  # a length, for search
    sa.Index("frugal_threads_by_domain", "shop", "domain"),
    sa.Index("frugal_threads_by_time", "shop", "updated", "thread"),
)
IS_UNINDEXED = threads.c.indexed != threads.c.length
sa.Index(
    "frugal_unindexed", threads.c.updated, sqlite_where=IS_UNINDEXED, postgresql_where=IS_UNINDEXED
)
messages = declare(
    "frugal_messages",
    *text_key("shop", "thread"),
    sa.Column("position", sa.Integer, primary_key=True),
    sa.Column("kind", sa.Text, nullable=False),  # user, reply, call, tool:NAME, or abandoned
    sa.Column("message", _Packed, nullable=False),
    sa.Column("at", sa.Double),  # unknown in format 1
)
IS_SAID = messages.c.kind.in_(["user", "reply"])  # what a customer sees

# Every turn runs these, and building a statement costs more than running it.
PLACE: dict[str, Any] = {"shop": sa.bindparam("shop"), "thread": sa.bindparam("thread")}
_IN_ORDER = sa.select(messages.c.message).filter_by(**PLACE).order_by(messages.c.position)
_SINCE = _IN_ORDER.where(messages.c.position >= sa.bindparam("start"))
_LENGTH = threads.c.length
_THIS_THREAD = threads.update().filter_by(shop=sa.bindparam("of"), thread=sa.bindparam("name"))
_GROW = _THIS_THREAD.values(length=_LENGTH + sa.bindparam("added")).returning(_LENGTH)
_ANSWERED = _THIS_THREAD.values(answered=_LENGTH)


def same_thread(table: sa.FromClause, other: sa.FromClause = threads) -> sa.ColumnElement[bool]:
    return (table.c.shop == other.c.shop) & (table.c.thread == other.c.thread)


def append(connection: sa.Connection, shop: str, thread: str, new: Sequence[Message]) -> int:
    """Gives the position of the first of these messages."""
    changes = {"of": shop, "name": thread, "added": len(new), "updated": time.time()}
    if new[-1]["role"] == "user":
        changes["last_input"] = new[-1].get("meta", {}).get("id")
    # The UPDATE locks the thread's row, so two writers never take the same positions.
    start: int = connection.execute(_GROW, changes).scalar_one() - len(new)
    place = {"shop": shop, "thread": thread, "at": changes["updated"]}
    rows = [
        place | {"position": position, "kind": kind_of(each), "message": each}
        for position, each in enumerate(new, start)
    ]
    connection.execute(messages.insert(), rows)
    return start


def rewrite(connection: sa.Connection, shop: str, thread: str, at: int, message: Message) -> None:
    change = messages.update().filter_by(shop=shop, thread=thread, position=at)
    connection.execute(change, {"kind": kind_of(message), "message": message})


def read(connection: sa.Connection, shop: str, thread: str, start: int = 0) -> list[Message]:
    return list(connection.scalars(_SINCE, {"shop": shop, "thread": thread, "start": start}))


def last_asked(connection: sa.Connection, shop: str, thread: str) -> Message:
    """The customer's latest message."""
    query = sa.select(messages.c.message).filter_by(shop=shop, thread=thread, kind="user")
    return dict(connection.scalars(query.order_by(messages.c.position.desc()).limit(1)).one())


def mark_answered(connection: sa.Connection, shop: str, thread: str) -> None:
    connection.execute(_ANSWERED, {"of": shop, "name": thread})


def unanswered(connection: sa.Connection, shop: str, thread: str) -> list[Message]:
    """The customer's last messages, if neither the agent nor staff have answered them."""
    start = connection.scalar(sa.select(threads.c.answered).filter_by(shop=shop, thread=thread))
    asked: list[Message] = []
    waiting = asked
    for message in read(connection, shop, thread, start or 0):
        if kind_of(message) == "user":
            asked = waiting = [*waiting, message]
        elif kind_of(message) == "reply" and "notice" not in message["meta"]:
            # An apology ends a turn with no answer, whatever notes came before it.
            waiting = asked if "failed" in message["meta"] else []
    return waiting


def kind_of(message: Message) -> str:
    if "abandoned" in message.get("meta", ()):
        return "abandoned"
    if message["role"] == "tool":
        return f"tool:{message['meta']['tool']}"
    if message["role"] == "assistant":
        return "call" if message.get("tool_calls") else "reply"
    return "user"


def reply(text: str, **meta: Any) -> Message:
    """A message to the customer. Marks that are empty or false are left out."""
    marks = {name: value for name, value in meta.items() if value}
    return {"role": "assistant", "content": text, "meta": {"id": uuid.uuid4().hex} | marks}


def for_customer(message: Message) -> str:
    """The message's text, then a line for each card that the text does not spell out."""
    text = text_of(message)
    return "\n".join([text, *(card["line"] for card in _printed_cards(message))]).strip()


def for_model(message: Message) -> Message:
    """Without `meta`. The model is told of printed cards by id, and can look the rest up."""
    plain = {key: value for key, value in message.items() if key != "meta"}
    if edited := message.get("meta", {}).get("edited"):
        return plain | {"content": edited}
    printed = (str(card["id"]) for card in _printed_cards(message))
    unnamed = [id_ for id_ in printed if id_ not in text_of(message)]
    if unnamed:
        plain["content"] = f"{text_of(message)} {', '.join(unnamed)}"
    return plain


def _printed_cards(message: Message) -> list[dict[str, Any]]:
    cards = message.get("meta", {}).get("cards", ())
    return [card for card in cards if card["title"] not in text_of(message)]
