"""From any history to messages that a strict provider takes.

The context engine repairs each message as it arrives, and `tidy` repairs a whole request, whoever
made it. Both go by the rules here.
"""

import re
from collections.abc import Sequence

from frugal.messages import Message, is_object, text_of, to_json
from frugal.text import digest_of, encodable

STANDARD_KEYS = "role", "content", "tool_calls", "tool_call_id"
EMPTY = "[empty]"
NO_RESULT = "[no result: the call was interrupted, and may or may not have taken effect]"
CALL_ID = re.compile(r"[\w-]{1,40}", re.ASCII)
_MISTRAL_CALL_ID = re.compile(r"[A-Za-z0-9]{9}")
_NAME = re.compile(r"[\w-]{1,64}", re.ASCII)


def repaired_call(call: Message) -> Message:
    """Providers refuse a history in which a call's arguments are not a JSON object."""
    name, arguments = call["function"].get("name"), call["function"].get("arguments") or "{}"
    if not is_object(arguments):
        arguments = to_json({"malformed": arguments})
    function = {"name": name, "arguments": arguments}
    return {"id": call.get("id"), "type": "function", "function": function}


def tidy(messages: Sequence[Message], reader: str, *, mistral: bool = False) -> list[Message]:
    """It opens and ends with input, nothing is blank, and each tool call has its one result.
    `reader` names the endpoint, which gets its own reasoning back until the turn is over."""
    turn_start = max((at for at, m in enumerate(messages) if m["role"] == "user"), default=0)
    sent: list[Message] = []
    used: set[str] = set()
    waiting: list[tuple[str | None, Message]] = []
    for at, message in enumerate(messages):
        role, text = message["role"], encodable(text_of(message))
        text = "" if text.isspace() else text
        if role == "tool":
            for index, (call_id, result) in enumerate(waiting):
                if call_id == message.get("tool_call_id"):
                    result["content"] = text or EMPTY
                    del waiting[index]
                    break
        elif role != "assistant":
            if mistral and sent and sent[-1]["role"] == "tool":  # only the model may speak next
                sent.append({"role": "assistant", "content": EMPTY})
            role = "system" if role == "system" and at == 0 else "user"
            sent.append({"role": role, "content": text or EMPTY})
        elif calls := message.get("tool_calls"):
            form = _MISTRAL_CALL_ID if mistral else CALL_ID
            made = [_call(each, used, form) for each in calls]
            asked = {"role": role, "content": text, "tool_calls": made}
            if at > turn_start and message.get("reasoned_by") == reader:
                asked = message | asked
            results = [
                {"role": "tool", "tool_call_id": c["id"], "content": NO_RESULT} for c in made
            ]
            waiting = [(call.get("id"), r) for call, r in zip(calls, results, strict=True)]
            sent += [asked, *results]
        elif text:
            sent.append({"role": role, "content": text})
    first = int(bool(sent) and sent[0]["role"] == "system")
    if len(sent) == first or sent[first]["role"] != "user":
        sent.insert(first, {"role": "user", "content": "(start)"})
    if sent[-1]["role"] == "assistant":
        sent.append({"role": "user", "content": "(continue)"})
    return sent


def _call(given: Message, used: set[str], form: re.Pattern[str]) -> Message:
    call = repaired_call(given)
    while call["id"] in used or not form.fullmatch(call["id"] or ""):
        # Not random: the same history must give the same bytes, or the cache is lost.
        call["id"] = digest_of(f"{call['id']!a}{len(used)}", 9)
    used.add(call["id"])
    if not _NAME.fullmatch(call["function"]["name"] or ""):
        call["function"]["name"] = "unknown"
    return call
