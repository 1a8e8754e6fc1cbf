"""Status words as separate facts: about payment, about fulfilment and about refunds."""

import re
from functools import lru_cache

from frugal.files.sheets import Record, bare
from frugal.shop.importing.common import words
from frugal.shop.rows import Row, filled
from frugal.shop.store.order_facts import SENT

_FIELDS = ("status", "payment", "fulfilment", "refund_status")
_REFUNDS = {"partly_refunded": "part", "refunded": "full", "refund_done": "done"}
_MOST_TELLING_FIRST = ("delivered", "partly_shipped", "shipped", "unshipped")


def _meanings(table: str) -> dict[str, str]:
    return {word: meaning for meaning, listed in words("orders", table).items() for word in listed}


_MEANINGS = {
    field: _meanings("words") | ({} if field == "status" else _meanings(field)) for field in _FIELDS
}


@lru_cache(1024)
def means(field: str, text: str) -> frozenset[str]:
    """A status may say two things, as in "Shipped, partially refunded"."""
    known, text = _MEANINGS[field], text.removeprefix("wc-")
    parts = [text] if bare(text) in known else re.split(r"[,，、;/(（]| - | and ", text)
    return frozenset(known.get(word, "unknown") for word in map(bare, parts) if word)


def row_state(record: Record) -> Row:
    """What one row's columns about status say, in the terms of store/order_facts.py."""
    state = dict(_state(*map(record.__getitem__, _FIELDS)))
    if bare(record["cancelled"]) not in ("", "0", "no", "false"):
        state["cancelled"] = True
    return state


@lru_cache(1024)
def _state(*texts: str) -> Row:
    said = {field: str(text) for field, text in zip(_FIELDS, texts, strict=True) if text}
    by_field = {field: means(field, text) for field, text in said.items()}
    meant = set[str]().union(*by_field.values())

    # An empty text clears the unknown word that an earlier file left.
    odd = {field: text if "unknown" in by_field[field] else "" for field, text in said.items()}
    if meant & {"processing", "cancelled", *SENT}:
        odd = {"status": "", "fulfilment": ""} | odd
    state: Row = {"odd": odd}

    if "unpaid" in meant:
        state["payment"] = "unpaid" if "unpaid" in by_field.get("payment", ()) else "awaited"
    elif meant & {"paid", "processing"}:
        state["payment"] = "paid"

    stages = meant | ({"unshipped"} if "processing" in meant else set())
    state["stage"] = next((stage for stage in _MOST_TELLING_FIRST if stage in stages), None)
    if "cancelled" in meant or {"processing", *SENT} & by_field.get("status", set()):
        state["cancelled"] = "cancelled" in meant
    state["refund"] = next((_REFUNDS[name] for name in _REFUNDS if name in meant), None)
    # Where a whole refund closes an order, one that succeeded on a delivered order is of a part.
    if state["stage"] == "delivered" and "refund_done" in means("status", texts[-1]):
        state["refund"] = "part"
    if any({"refunded", "unknown"} <= each for each in by_field.values()):
        state["refund"] = "part"  # as in "Refunded (shipping only)"
    return filled(state)
