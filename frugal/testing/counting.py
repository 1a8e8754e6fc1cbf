"""Tokens on the wire as a provider would count them."""

from collections.abc import Iterator
from typing import Any

from frugal.context.tokens import MESSAGE_TOKENS, count
from frugal.messages import Message, text_of, to_json


def billed_text(message: Message) -> str:
    functions = (call["function"] for call in message.get("tool_calls") or ())
    return text_of(message) + "".join(f["name"] + f["arguments"] for f in functions)


def output_tokens(message: Message) -> int:
    return count(billed_text(message))


def parts(request: dict[str, Any]) -> Iterator[tuple[object, int]]:
    """Each part of a request in the order in which it is cached, with its size."""
    if request.get("tools"):
        yield (tools := to_json(request["tools"])), count(tools)
    for message in request.get("messages", ()):
        yield (message["role"], text := billed_text(message)), count(text) + MESSAGE_TOKENS
    for text in request.get("input", ()):
        yield text, count(text)
