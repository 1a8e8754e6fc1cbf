"""The tokens of one call, as its provider reported them or else as we count them."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from frugal.context import tokens
from frugal.messages import Message, to_json

if TYPE_CHECKING:
    from langchain_core.messages import AIMessage

TIERS = "flex", "priority"  # LangChain puts these before the names of a reply's counts


class Usage(NamedTuple):
    input_tokens: int = 0  # includes the next two
    cached_tokens: int = 0
    cache_write_tokens: int = 0
    output_tokens: int = 0  # includes the next
    reasoning_tokens: int = 0

    def for_langchain(self) -> Any:
        cache = {"cache_read": self.cached_tokens, "cache_creation": self.cache_write_tokens}
        return {
            "input_tokens": self.input_tokens,
            "output_tokens": self.output_tokens,
            "total_tokens": self.input_tokens + self.output_tokens,
            "input_token_details": cache,
            "output_token_details": {"reasoning": self.reasoning_tokens},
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


def read_usage(usage: Mapping[str, Any]) -> Usage | None:
    """From the `usage` object of any OpenAI-compatible server."""
    flat = dict(usage)
    for name, details in usage.items():
        if name.endswith("_details") and isinstance(details, dict):
            flat |= {kind: number for kind, number in details.items() if number}

    def first(*names: str) -> int:
        return next((max(0, int(flat[name])) for name in names if flat.get(name)), 0)

    prompt = first("prompt_tokens", "input_tokens")
    cached = first("cached_tokens", "prompt_cache_hit_tokens", "cache_read_input_tokens")
    written = first("cache_write_tokens", "cache_creation_input_tokens")
    output, reasoning = first("completion_tokens", "output_tokens"), first("reasoning_tokens")
    # Relays of Claude leave the cache's reads, or its writes, or both out of the prompt's count.
    is_claudes_own = not first("prompt_tokens") and "cache_read_input_tokens" in usage
    if is_claudes_own or cached > prompt or (written > prompt and not cached):
        prompt += cached + written
    elif cached + written > prompt:
        prompt += written
    elif (unlisted := first("total_tokens") - prompt - output) > 0:
        if unlisted in (written, cached + written):
            prompt += unlisted
        else:  # Gemini leaves its reasoning out of the output's
            output, reasoning = output + unlisted, reasoning or unlisted
    return Usage(prompt, cached, written, output, min(reasoning, output)) if prompt else None
