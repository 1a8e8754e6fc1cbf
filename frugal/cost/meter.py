"""The cost meter: plain data that only ever adds up."""

import secrets
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any

from frugal.cost.prices import PICO as PICO
from frugal.messages import Message

# meter[model][purpose] holds the fields of Usage, `calls`, `picodollars` (of the calls whose price
# is known), and how many calls were `unpriced` or `estimated`.
Meter = dict[str, dict[str, dict[str, int]]]


@dataclass
class Payer:
    """Whom a turn's model calls are charged to, and what they came to."""

    shop: str
    thread: str
    turn: str = field(default_factory=lambda: secrets.token_hex(8))
    started: float = field(default_factory=time.time)
    tier: str = "none"
    thread_before: Meter = field(default_factory=dict)  # the thread's calls before this turn
    meter: Meter = field(default_factory=dict)
    # With a list here, a finished call is settled in the ledger by the next call's transaction, or
    # by whoever runs what is left in the list. With None, it is settled at once.
    unsettled: list[Callable[[Any], None]] | None = None
    # Gives the thread's messages, in which `hide` finds the details to keep from providers.
    transcript: Callable[[], Awaitable[list[Message]]] | None = None


def add(a: Meter, b: Meter) -> Meter:
    merged = dict(a)
    for model, purposes in b.items():
        lines = merged[model] = dict(a.get(model, {}))
        for purpose, line in purposes.items():
            old = lines.get(purpose, {})
            lines[purpose] = {name: old.get(name, 0) + value for name, value in line.items()}
    return merged


def total(name: str, *meters: Meter) -> int:
    return sum(line[name] for each in meters for lines in each.values() for line in lines.values())


def totals(meter: Meter) -> dict[str, Any]:
    """Calls, tokens and `usd`, which is None if any price is unknown."""
    return {
        "model_calls": total("calls", meter),
        **{name: total(name, meter) for name in ("input_tokens", "cached_tokens", "output_tokens")},
        "usd": None if total("unpriced", meter) else total("picodollars", meter) / PICO,
        "estimated": total("estimated", meter) > 0,
    }
