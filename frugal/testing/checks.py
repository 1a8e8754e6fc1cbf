"""What a strict provider refuses."""

import re
from typing import Any

from frugal.history import is_object
from frugal.messages import text_of

PARAMETERS = {
    *("model", "messages", "tools", "tool_choice", "parallel_tool_calls", "response_format"),
    *("stream", "stream_options", "max_tokens", "max_completion_tokens", "reasoning_effort"),
    *("temperature", "top_p", "stop", "seed", "n", "user"),
}
FIELDS = {"role", "content", "name", "tool_calls", "tool_call_id", "refusal", "reasoning_content"}


def check(request: dict[str, Any]) -> None:
    """Raises ValueError with the reason."""

    def need(holds: object, reason: str) -> None:
        if not holds:
            raise ValueError(reason)

    need(request.keys() <= PARAMETERS, f"Unknown parameter: {sorted(request.keys() - PARAMETERS)}")
    need(request.get("tools") or "tool_choice" not in request, "tool_choice needs tools")
    need(request.get("stream") or "stream_options" not in request, "stream_options needs stream")
    roles = [message["role"] for message in request["messages"]]
    roles = roles[1:] if roles[:1] in (["system"], ["developer"]) else roles
    need(set(roles) <= {"user", "assistant", "tool"}, "Only the first message may be a system one")
    need(roles[:1] == ["user"], "The conversation must open with a user message")
    need(roles[-1] != "assistant", "The conversation must not end with an assistant message")
    used: set[str] = set()
    waiting: set[str] = set()
    for message in request["messages"]:
        need(message.keys() <= FIELDS, "A message has an unknown field")
        need(message.get("tool_calls") != [], "tool_calls must not be empty")
        need(message.get("tool_calls") or text_of(message).strip(), "A message is empty")
        if message["role"] == "tool":
            need(message["tool_call_id"] in waiting, "A tool message answers no tool call")
            waiting.remove(message["tool_call_id"])
            continue
        need(not waiting, "A tool call has no result")
        for call in message.get("tool_calls") or ():
            need(call["id"] and call["id"] not in used, "Tool call ids must be unique")
            need(re.fullmatch(r"[\w-]{1,64}", call["function"]["name"]), "A tool's name is invalid")
            need(is_object(call["function"]["arguments"]), "Arguments must be a JSON object")
            used.add(call["id"])
            waiting.add(call["id"])
    need(not waiting, "A tool call has no result")
