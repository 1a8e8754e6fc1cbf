"""The engine's transcript is `state["messages"]`, which others may edit at any time."""

import hashlib
from collections.abc import Sequence
from itertools import groupby, takewhile
from typing import Any

from langchain_core.messages import BaseMessage, HumanMessage, convert_to_messages

from frugal.context.engine import Context, Engine, empty_context
from frugal.context.tokens import count, media_blocks
from frugal.messages import Message, text_of, to_json
from frugal.models.convert import plain

THREADS_KEPT = 1000


class Contexts:
    """Each recent thread's context, in memory. A checkpoint holds only where the thread was
    folded and the summary, from which any process can build the context again."""

    def __init__(self) -> None:
        self._kept: dict[str, tuple[Context, bytes]] = {}

    def resume(
        self, engine: Engine, thread: str, saved: dict[str, Any], messages: list[Message]
    ) -> Context:
        """As far as the messages that it was made from are unchanged."""
        context, made_from = self._kept.get(thread, (empty_context(), b""))
        cut = saved.get("cut", 0)
        if context["cut"] >= cut and _checksum(messages[: context["taken"]]) == made_from:
            return context
        context = empty_context()
        if cut and _checksum(messages[:cut]) == saved["checksum"]:
            context = engine.refolded(messages[:cut], saved["summary"])
        # All but the last message are taken as sent before, since the provider may hold them.
        context = engine.truncate(context, messages[context["taken"] : -1])
        sent = saved.get("sent", {}).items()
        context["sent"] = {name: (read, at, []) for name, (read, at, _) in sent}
        return context

    def keep(self, thread: str, context: Context, messages: list[Message]) -> dict[str, Any]:
        """Gives what the checkpoint must hold."""
        self._kept.pop(thread, None)
        self._kept[thread] = context, _checksum(messages)
        for oldest in list(self._kept)[:-THREADS_KEPT]:
            self._kept.pop(oldest, None)
        cut, summary = context["cut"], context["summary"]
        folded = {"cut": cut, "summary": summary, "checksum": _checksum(messages[:cut])}
        return {"sent": context["sent"]} | (folded if cut else {})


def _checksum(messages: list[Message]) -> bytes:
    return hashlib.sha256(to_json(messages).encode()).digest()[:16]


def split(messages: Sequence[BaseMessage]) -> tuple[list[BaseMessage], Sequence[BaseMessage]]:
    """The system messages at the start, and the transcript after them."""
    policy = list(takewhile(lambda message: message.type == "system", messages))
    return policy, messages[len(policy) :]


def to_send(engine: Engine, context: Context, transcript: Sequence[BaseMessage]) -> list[Any]:
    """The view as LangChain's messages. One that the engine left alone goes as it came, with its
    name, its reasoning and whatever else its author or its provider put on it."""
    sent = _instructions(transcript[: context["cut"]], room=engine.settings.window // 20)
    # Results must follow their calls unbroken, so what they recalled comes after the last of them.
    for _, run in groupby(engine.entries(context), lambda each: each["message"]["role"] == "tool"):
        recalled: list[Any] = []
        for each in run:
            original = transcript[each["at"]] if each["at"] >= 0 else None
            message = _restored(each["message"], original)
            if each.get("tool") == "recall" and media_blocks(each["message"]):
                recalled += attachments(message)
                message = message.model_copy(update={"content": text_of(each["message"])})
            sent.append(message)
        if recalled:  # OpenAI's chat API takes an image in a user message only
            sent.append(HumanMessage([{"type": "text", "text": "[Recalled]"}, *recalled]))
    return sent


def attachments(message: BaseMessage) -> list[dict[str, Any]]:
    return [block for block in message.content if isinstance(block, dict) and "text" not in block]


def _instructions(folded: Sequence[BaseMessage], room: int) -> list[BaseMessage]:
    """A system message keeps its rank through a fold. The latest ones that fit are sent."""
    kept: dict[str, BaseMessage] = {}
    for message in reversed(folded):
        if message.type == "system" and message.text not in kept:
            if (room := room - count(message.text)) < 0:
                break
            kept[message.text] = message
    return list(kept.values())[::-1]


def _restored(sent: Message, original: BaseMessage | None) -> BaseMessage:
    """The original message with the engine's text, or a new one if the engine changed more."""
    given = plain(original) if original else {}
    is_same_message = given.get("tool_call_id") == sent.get("tool_call_id")
    has_same_calls = given.get("tool_calls", []) == sent.get("tool_calls", [])
    if not (original and is_same_message and has_same_calls):
        return convert_to_messages([sent])[0]
    if (text_of(sent), media_blocks(sent)) == (text_of(given), media_blocks(given)):
        return original
    blocks = [each for each in original.content if isinstance(each, dict)]
    marks = [{"cache_control": each["cache_control"]} for each in blocks if "cache_control" in each]
    content = [{"type": "text", "text": text_of(sent)} | marks[-1]] if marks else text_of(sent)
    return original.model_copy(update={"content": content})
