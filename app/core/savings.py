"""What a plain agent would have paid for the same turn, and which layer saved what.

That agent sends the full history to the same model for every assistant message in the transcript,
and always finds its previous request in the provider's cache. All of this is an estimate.
"""

from collections.abc import Sequence
from typing import Any

from typing_extensions import TypedDict

from app.core import transcript
from app.core.context.tokens import message_tokens
from app.core.messages import Message
from app.core.rates import Rates

SHORTEST_CACHED = 1024


class History(TypedDict):
    tokens: int  # of the whole transcript
    sent: int  # of those, how many the last request held
    spent: float  # the thread's full-history bill so far


def compare(
    history: History,
    earlier: Sequence[Message],
    turn: Sequence[Message],
    prompt_tokens: int,
    paid: dict[str, Any],
    tier: str,
    rates: Rates | None,
    strong_rates: Rates | None,
) -> tuple[History, dict[str, Any], dict[str, float]]:
    """The history after the turn, the turn's full-history totals, and dollars saved by layer."""
    tokens, sent = history["tokens"] + sum(map(_tokens, earlier)), history["sent"]
    total, by_code = [0, 0, 0], [0, 0, 0]  # fresh, cached and output tokens
    for message in turn:
        size = _tokens(message)
        if message["role"] == "assistant":
            cached = prompt_tokens + sent if prompt_tokens + sent >= SHORTEST_CACHED else 0
            call = prompt_tokens + tokens - cached, cached, size
            total = [a + b for a, b in zip(total, call, strict=True)]
            if message.get("meta", {}).get("by_code"):
                by_code = [a + b for a, b in zip(by_code, call, strict=True)]
            sent = tokens
        tokens += size
    usd = rates.usd(*total) if rates else None
    full = {
        "input_tokens": total[0] + total[1],
        "cached_tokens": total[1],
        "output_tokens": total[2],
        "usd": usd,
    }
    after = History(tokens=tokens, sent=sent, spent=history["spent"] + (usd or 0))
    if rates is None or usd is None or paid["usd"] is None or tier == "none":
        return after, full, {}
    if tier in ("lookup", "cache"):
        return after, full, {"free" if tier == "lookup" else "cache": usd - paid["usd"]}
    saved = {"prefetch": rates.usd(*by_code), "context": usd - rates.usd(*by_code) - paid["usd"]}
    if strong_rates and tier == "cheap":
        fresh = paid["input_tokens"] - paid["cached_tokens"]
        used = fresh, paid["cached_tokens"], paid["output_tokens"]
        saved["routing"] = strong_rates.usd(*used) - rates.usd(*used)
    return after, full, saved


def _tokens(message: Message) -> int:
    if message.get("meta", {}).get("cards"):
        message = {"role": "assistant", "content": transcript.for_customer(message)}
    return message_tokens(message)
