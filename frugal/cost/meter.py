"""The cost meter: plain data that only ever adds up."""

import secrets
import time
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from frugal.context import tokens
from frugal.cost.prices import PICO as PICO
from frugal.cost.prices import Tariff, tariff
from frugal.cost.usage import Usage, service_tier_of, usage_of
from frugal.messages import Message, to_json
from frugal.settings.models import ModelSettings

if TYPE_CHECKING:
    import sqlalchemy as sa
    from langchain_core.messages import AIMessage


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
    unsettled: "list[Callable[[sa.Connection], None]] | None" = None
    # Gives the thread's messages, in which `hide` finds the details to keep from providers.
    transcript: Callable[[], Awaitable[list[Message]]] | None = None


def line_of(usage: Usage, price: Tariff | None, *, estimated: bool) -> dict[str, int]:
    return usage._asdict() | {
        "calls": 1,
        "picodollars": price.picodollars(usage) if price else 0,
        "unpriced": int(price is None),
        "estimated": int(estimated),
    }


def charge_reply(
    reply: "AIMessage",
    model: str,
    purpose: str,
    settings: ModelSettings,
    asked: Iterable[Message],
    tools: Sequence[Any] = (),
) -> Meter:
    """The meter of a LangChain reply. `asked` and `tools` are counted if it has no usage."""
    usage, estimated = count(reply, asked, tools)
    price = tariff(model, settings, "", usage.input_tokens, service_tier_of(reply))
    return {model: {purpose: line_of(usage, price, estimated=estimated)}}


def count(
    reply: "AIMessage", asked: Iterable[Message], tools: Sequence[Any], unseen: int = 0
) -> tuple[Usage, bool]:
    """A call's tokens, and whether they are our own estimate. `unseen` is the output to assume of
    a reply that was cut: it may have gone on, and may have reported only how it began."""
    if (usage := usage_of(reply)) and not unseen:
        return usage, False
    if not usage:
        schemas = tokens.count(to_json(tools)) if tools else 0
        usage = Usage(sum(map(tokens.message_tokens, asked)) + schemas)
    calls = [*reply.tool_calls, *reply.invalid_tool_calls]
    written = reply.text + "".join(f"{call['name']}{to_json(call['args'])}" for call in calls)
    output = tokens.count(written + (reply.additional_kwargs.get("reasoning_content") or ""))
    return usage._replace(output_tokens=max(output, unseen, usage.output_tokens)), True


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
