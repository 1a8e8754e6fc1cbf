"""The engine's transcript is `state["messages"]`, which others may edit at any time."""

import hashlib
import re
from collections.abc import Sequence
from itertools import takewhile
from typing import Any

from langchain.tools import ToolRuntime
from langchain_core.messages import BaseMessage
from langchain_core.tools import StructuredTool

from frugal.context import tokens
from frugal.context.engine import Context, Engine, empty_context
from frugal.context.recall import RECALL_SCHEMA, recall
from frugal.errors import ToolError
from frugal.learning.schemas import LOADED, load_tools_schema
from frugal.messages import Message, to_json
from frugal.middleware.convert import attachments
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
        cut, (context, made_from) = (
            saved.get("cut", 0),
            self._kept.get(thread, (empty_context(), b"")),
        )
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


def instructions(folded: Sequence[BaseMessage], room: int) -> list[BaseMessage]:
    """A system message keeps its rank through a fold. The latest ones that fit are sent."""
    kept: dict[str, BaseMessage] = {}
    for message in reversed(folded):
        if message.type == "system" and message.text not in kept:
            if (room := room - tokens.count(message.text)) < 0:
                break
            kept[message.text] = message
    return list(kept.values())[::-1]


def split(messages: Sequence[BaseMessage]) -> tuple[list[BaseMessage], Sequence[BaseMessage]]:
    """The system messages at the start, and the transcript after them."""
    policy = list(takewhile(lambda message: message.type == "system", messages))
    return policy, messages[len(policy) :]


def own_tools() -> list[StructuredTool]:
    """`recall` and `load_tools`. The call of the second brings the schemas back by itself."""

    def run(runtime: ToolRuntime[Any, Any], **arguments: Any) -> Any:
        _, transcript = split(runtime.state["messages"])
        try:
            text = recall(list(map(plain, transcript)), **arguments)
        except ToolError as error:
            return str(error)
        read = re.match(r"\[message (\d+), (?:user|tool)\]", text)
        blocks = list(attachments(transcript[int(read[1])])) if read else []
        return [{"type": "text", "text": text}, *blocks] if blocks else text

    tools = (RECALL_SCHEMA["function"], run), (load_tools_schema()["function"], lambda **_: LOADED)
    return [
        StructuredTool(
            name=f["name"], description=f["description"], args_schema=f["parameters"], func=func
        )
        for f, func in tools
    ]
