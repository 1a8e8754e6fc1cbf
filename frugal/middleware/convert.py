"""The engine's view, as the LangChain messages that it was made from."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any

from langchain_core.messages import (
    BaseMessage,
    HumanMessage,
    convert_to_messages,
)

from frugal.context.tokens import media_blocks
from frugal.context.view import Entry
from frugal.messages import Message, text_of
from frugal.models.convert import plain


def to_send(entries: Sequence[Entry], transcript: Sequence[BaseMessage]) -> list[BaseMessage]:
    """The view as LangChain's messages. One that the engine left alone goes as it came, with its
    name, its reasoning and whatever else its author or its provider put on it."""
    sent: list[BaseMessage] = []
    for are_results, run in groupby(entries, lambda each: each["message"]["role"] == "tool"):
        recalled: list[Any] = []
        for each in run:
            message = _restored(
                each["message"], transcript[each["at"]] if each["at"] >= 0 else None
            )
            if each.get("tool") == "recall" and media_blocks(each["message"]):
                recalled += attachments(message)
                message = message.model_copy(update={"content": text_of(each["message"])})
            sent.append(message)
        if are_results and recalled:  # OpenAI's chat API takes an image in a user message only
            sent.append(HumanMessage([{"type": "text", "text": "[Recalled]"}, *recalled]))
    return sent


def attachments(message: BaseMessage) -> Iterator[dict[str, Any]]:
    return (b for b in message.content if isinstance(b, dict) and "text" not in b)


def _restored(sent: Message, original: BaseMessage | None) -> BaseMessage:
    """The original message with the engine's text, or a new one if the engine changed more."""
    given = plain(original) if original else {}
    is_same_message = given.get("tool_call_id") == sent.get("tool_call_id")
    has_same_calls = given.get("tool_calls", []) == sent.get("tool_calls", [])
    if not (original and is_same_message and has_same_calls):
        return convert_to_messages([sent])[0]
    if (text_of(sent), media_blocks(sent)) == (text_of(given), media_blocks(given)):
        return original
    content: Any = text_of(sent)
    for block in original.content if isinstance(original.content, list) else ():
        if isinstance(block, dict) and "cache_control" in block:
            content = [
                {"type": "text", "text": text_of(sent), "cache_control": block["cache_control"]}
            ]
    return original.model_copy(update={"content": content})
