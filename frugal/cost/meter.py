"""The cost meter: each call's tokens and money, as plain data that only ever adds up."""

import secrets
import time
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from frugal.context import tokens
from frugal.messages import Message, to_json

if TYPE_CHECKING:
    from langchain_core.messages import AIMessage

PICO = 10**12  # money is a whole number of picodollars, so sums are exact
TIERS = "flex", "priority"  # LangChain puts these before the names of a reply's counts

# meter[model][purpose] holds the fields of Usage, `calls`, `picodollars` (of the calls whose price
# is known), and how many calls were `unpriced` or `estimated`.
Meter = dict[str, dict[str, dict[str, int]]]


class Usage(NamedTuple):
    input_tokens: int = 0  # includes the next two
    cached_tokens: int = 0
    cache_write_tokens: int = 0
    output_tokens: int = 0  # includes the next
    reasoning_tokens: int = 0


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


def usage_of(
    reply: "AIMessage", asked: Iterable[Message], tools: Sequence[Any], unseen: int = 0
) -> tuple[Usage, bool]:
    """A call's tokens, and whether they are our own estimate. `unseen` is the output to assume of
    a reply that was cut: it may have gone on, and may have reported only how it began."""
    if (usage := _reported(reply)) and not unseen:
        return usage, False
    if not usage:
        schemas = tokens.count(to_json(tools)) if tools else 0
        usage = Usage(sum(map(tokens.message_tokens, asked)) + schemas)
    calls = [*reply.tool_calls, *reply.invalid_tool_calls]
    written = reply.text + "".join(f"{call['name']}{to_json(call['args'])}" for call in calls)
    output = tokens.count(written + (reply.additional_kwargs.get("reasoning_content") or ""))
    return usage._replace(output_tokens=max(output, unseen, usage.output_tokens)), True


def _reported(reply: "AIMessage") -> Usage | None:
    reported = reply.usage_metadata
    if not reported or not reported["input_tokens"]:
        return None

    def count(details: Mapping[str, Any], *endings: str) -> int:
        return sum(n or 0 for name, n in details.items() if name.endswith(endings))

    inputs, output = reported.get("input_token_details", {}), reported["output_tokens"]
    cached = count(inputs, "cache_read")
    # Anthropic may list its writes by lifetime, beside their sum or in place of it.
    written = count(inputs, "cache_creation") or count(inputs, "5m_input_tokens", "1h_input_tokens")
    reasoning = count(reported.get("output_token_details", {}), "reasoning")
    prompt = max(reported["input_tokens"], cached + written)
    return Usage(prompt, cached, written, output, min(reasoning, output))


def service_tier_of(reply: "AIMessage") -> str:
    """The tier that served the call, which need not be the one that was asked for."""
    counts = reply.usage_metadata.get("input_token_details", {}) if reply.usage_metadata else {}
    said = reply.response_metadata.get("service_tier") or ""
    return next((tier for tier in TIERS if tier in counts), str(said))
