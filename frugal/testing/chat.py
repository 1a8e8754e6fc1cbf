"""A request as the stand-in's rules read it. Every search in it gives the newest first."""

import re
from collections.abc import Callable, Iterator
from typing import Any, Self

from frugal.context.tables import expand
from frugal.context.view import DATE_NOTE
from frugal.messages import Message, results_in, text_of, tool_call

_DATE_NOTE = DATE_NOTE.partition("{}")[0]


class Stop(Exception):
    """Ends a rule early, with the fields of its reply, such as a tool call."""


class Chat:
    def __init__(self, request: dict[str, Any]) -> None:
        self.messages: list[Message] = request["messages"]
        self.system, self.last = text_of(self.messages[0]), text_of(self.messages[-1])
        self.tools = {
            each["function"]["name"]: each["function"] for each in request.get("tools", ())
        }
        self.may_call = request.get("tool_choice") != "none"
        self.asked_at, self.question = next(self.said("user"), (0, ""))

    def reply(self, rule: Callable[[Self], str | None]) -> Message | None:
        """The rule's words or its tool call, as a message. None if the rule has no answer."""
        try:
            words = rule(self)
        except Stop as stop:
            return {"role": "assistant", **stop.args[0]}
        return None if words is None else {"role": "assistant", "content": words}

    def said(self, *roles: str) -> Iterator[tuple[int, str]]:
        """The position and the words of each message in these roles."""
        for at, message in reversed(list(enumerate(self.messages))):
            text = text_of(message)
            if message["role"] in roles and text and not text.startswith(_DATE_NOTE):
                yield at, text

    def calls(self, *tools: str, since: int = 0) -> Iterator[tuple[dict[str, Any], str]]:
        """The arguments and the result of each call to these tools."""
        for call, result in reversed(list(results_in(self.messages[since:]))):
            if call.tool in tools:
                yield call.arguments, text_of(result)

    def fetch(self, tool: str, arguments: dict[str, Any]) -> Any:
        """The result of this call in this turn. If there is none yet, the reply is the call.
        None if the tool may not be called."""
        for given, result in self.calls(tool, since=self.asked_at):
            if _unbracketed(given) == _unbracketed(arguments):
                return expand(result)
        if self.may_call and tool in self.tools:
            raise Stop({"content": None, "tool_calls": [tool_call(tool, arguments)]})
        return None


def _unbracketed(arguments: dict[str, Any]) -> dict[str, str]:
    """A call that held EMAIL_C4F2 is shown again with the whole placeholder, <EMAIL_C4F2>."""
    return {name: re.sub("[<>]", "", str(value)) for name, value in arguments.items()}
