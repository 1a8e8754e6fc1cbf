"""What each model call of a thread was sent, for staff to inspect.

A call's row in the ledger holds what it adds to the thread's last call of the same purpose. Its
head (the system message and the tools) is stored once for the whole shop.
"""

import hashlib
import zlib
from collections.abc import Sequence
from typing import Any

import orjson
import sqlalchemy as sa

from frugal.cost.ledger import calls
from frugal.cost.meter import PICO
from frugal.messages import Message
from frugal.storage.database import add_once, declare, text_key
from frugal.storage.transcript import threads


def _unlink_heads(connection: sa.Connection) -> None:
    connection.exec_driver_sql("ALTER TABLE frugal_request_heads DROP COLUMN thread")


heads = declare(
    "frugal_request_heads",
    *text_key("shop", "digest"),
    sa.Column("head", sa.LargeBinary, nullable=False),
    info={"migrations": {3: _unlink_heads}},
)
_SHOWN = "role", "content", "tool_calls", "tool_call_id"
_LOST_HEAD = {"messages": [{"role": "system", "content": "(no longer stored)"}], "tools": []}

_place: dict[str, Any] = {name: sa.bindparam(name) for name in ("shop", "thread")}
_has_head = sa.select(heads.c.shop).filter_by(shop=_place["shop"], digest=sa.bindparam("head"))
_last_call = (
    sa.select(*calls.c["id", "length", "checksum"])
    .filter_by(**_place, purpose=sa.bindparam("purpose"))
    .order_by(calls.c.at.desc())
    .limit(1)
    .subquery()
)
# It gives no row if there is no such conversation.
_WHAT_IS_STORED = (
    sa.select(_has_head.exists().label("has_head"), _last_call)
    .select_from(threads)
    .filter_by(**_place)
    .outerjoin(_last_call, sa.true())
)


def columns_for(
    connection: sa.Connection,
    entry: dict[str, Any],
    messages: Sequence[Message],
    tools: Sequence[Any],
) -> dict[str, Any]:
    """The request's part of `entry`, the call's row. A new head is stored here."""
    system = [each for each in messages[:1] if each["role"] == "system"]
    head = orjson.dumps({"messages": system, "tools": tools})
    digest = hashlib.sha256(head).hexdigest()[:16]
    last = connection.execute(_WHAT_IS_STORED, entry | {"head": digest}).first()
    if not last:
        return {}  # no conversation, so nobody could read it, or forget it
    if not last.has_head:
        stored = {"shop": entry["shop"], "digest": digest, "head": zlib.compress(head)}
        add_once(connection, heads, stored)
    # Only a message with tool calls can carry reasoning, which is not kept.
    said = [
        {key: each[key] for key in _SHOWN if key in each} if "tool_calls" in each else each
        for each in messages[len(system) :]
    ]
    goes_on = last.length and zlib.crc32(orjson.dumps(said[: last.length])) == last.checksum
    shared = last.length if goes_on else 0
    packer = zlib.compressobj(wbits=13, memLevel=5, zdict=_dictionary(said[:shared]))
    return {
        "head": digest,
        "base": last.id if shared else None,
        "shared": shared,
        "length": len(said),
        "checksum": zlib.crc32(orjson.dumps(said)),
        "added": packer.compress(orjson.dumps(said[shared:])) + packer.flush(),
    }


def _dictionary(earlier: Sequence[Message]) -> bytes:
    """A few new messages compress well only beside the ones before them."""
    return orjson.dumps(earlier[-12:])[-4096:]


def drop_unused_heads(connection: sa.Connection, shop: str) -> None:
    """After threads are erased, since a head may be personal."""
    in_use = sa.select(calls.c.head).filter_by(shop=shop).distinct()
    in_use = in_use.where(calls.c.thread > "", calls.c.head.is_not(None))
    connection.execute(heads.delete().where(heads.c.shop == shop, heads.c.digest.not_in(in_use)))


def calls_of(connection: sa.Connection, shop: str, thread: str) -> list[dict[str, Any]]:
    """Every call of a thread, oldest first. `request` is for `request_of`, or None."""
    shown = "turn", "at", "model", "purpose", "outcome", "error", "seconds"
    counts = "input_tokens", "cached_tokens", "output_tokens"
    query = calls.select().filter_by(shop=shop, thread=thread).order_by(calls.c.at)
    return [
        {name: getattr(call, name) for name in (*shown, *counts)}
        | {
            "usd": None if call.unpriced else call.picodollars / PICO,
            "estimated": bool(call.estimated),
            "request": call.id if call.head else None,
        }
        for call in connection.execute(query)
    ]


def request_of(
    connection: sa.Connection, shop: str, thread: str, key: str
) -> dict[str, Any] | None:
    """The `messages` and `tools` that a call was sent."""
    stored = connection.execute(calls.select().filter_by(shop=shop, thread=thread))
    by_id = {row.id: row for row in stored if row.head}
    if key not in by_id:
        return None
    line = [by_id[key]]
    while line[-1].base:
        line.append(by_id[line[-1].base])
    messages: list[Message] = []
    for row in reversed(line):
        del messages[row.shared :]
        unpacker = zlib.decompressobj(zdict=_dictionary(messages))
        messages += orjson.loads(unpacker.decompress(row.added))
    packed = connection.scalar(sa.select(heads.c.head).filter_by(shop=shop, digest=line[0].head))
    head = orjson.loads(zlib.decompress(packed)) if packed else _LOST_HEAD
    return {"messages": head["messages"] + messages, "tools": head["tools"]}
