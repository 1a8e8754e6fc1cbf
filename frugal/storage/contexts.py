"""Each thread's context, in one row that is overwritten. It is kept out of the checkpoint, which
is written on every turn, even one that calls no model."""

from collections.abc import Sequence
from itertools import pairwise
from typing import cast

import sqlalchemy as sa

from frugal.context.engine import Context, empty_context
from frugal.context.view import entry
from frugal.messages import Message
from frugal.storage import transcript
from frugal.storage.database import declare, put, text_key

contexts = declare(
    "frugal_contexts",
    *text_key("shop", "thread"),
    sa.Column("context", sa.JSON, nullable=False),
)

_SAVED = sa.select(contexts.c.context).filter_by(**transcript.PLACE)


def saved(connection: sa.Connection, shop: str, thread: str) -> Context:
    """The first release kept pieces of the customer's messages among the facts. Until format 3 a
    result could refer to earlier ones, with its whole text beside it."""
    stored = connection.scalar(_SAVED, {"shop": shop, "thread": thread}) or {}
    known = {key: stored.get(key, blank) for key, blank in empty_context().items()}
    context = cast(Context, known)
    for kind in "given", "wants":
        context["words"] += context["facts"].pop(kind, [])
    for each in stored.get("view", ()):
        if whole := each.pop("plain", None):
            each |= entry(each["at"], each["message"] | {"content": whole})
    return context


def load(connection: sa.Connection, shop: str, thread: str) -> tuple[Context, list[Message]]:
    """The context, and the messages that it has not taken in yet."""
    context = saved(connection, shop, thread)
    return context, for_engine(transcript.read(connection, shop, thread, context["taken"]))


def for_engine(messages: Sequence[Message]) -> list[Message]:
    """Stored messages, as the engine and `recall` read them."""
    found = []
    for stored in messages:
        message, meta = transcript.for_model(stored), stored.get("meta", {})
        # Another branch's messages, and an apology for a call that failed, are not for a model.
        hidden = meta.get("abandoned") or (meta.get("failed") and stored["role"] == "assistant")
        flags = {
            "hidden": hidden,
            "aside": hidden or meta.get("aside"),
            "pinned": meta.get("notice") or meta.get("staff"),
            "date": meta.get("date"),
        }
        found.append(message | {name: value for name, value in flags.items() if value})
    for asked, replied in pairwise(found):
        is_small_talk = "aside" in replied and not {"tool_calls", "hidden"} & replied.keys()
        if (asked["role"], replied["role"]) == ("user", "assistant") and is_small_talk:
            asked["aside"] = True
    return found


def save(connection: sa.Connection, shop: str, thread: str, context: Context) -> None:
    put(connection, contexts, {"shop": shop, "thread": thread, "context": context})
