"""Messages and tools of any log format, rewritten in OpenAI's chat format.

Formats differ mostly in their names. In all of them a message is a role and some parts, and a part
is text, media, reasoning, a call or a result. Any other shape raises ValueError, which names it.
"""

import json
import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from frugal.messages import Message, to_json

Json = dict[str, Any]

# What each format calls a role or a part, in lower case and without "_" or "-".
NAMES = {
    "system": "system developer",
    "user": "user human",
    "assistant": "assistant ai gpt chatgpt model",
    "result": "tool function observation functionresponse functioncalloutput toolresult"
    " toolcallresponse",
    "call": "functioncall tooluse toolcall",
    "text": "text inputtext outputtext refusal",
    "reasoning": "thinking redactedthinking reasoning",  # no format counts it
    "media": "imageurl inputaudio file image inputimage audio document searchresult",
}
KIND_OF = {name: kind for kind, names in NAMES.items() for name in names.split()}
HISTORIES = "messages", "conversations", "conversation", "contents", "prompt", "input"
SYSTEMS = "system", "instructions", "system_instruction", "systemInstruction"
REPLIES = "messages", "generations", "choices", "candidates", "message", "output", "content", "text"
REPLY_PARTS = "text", "thinking", "tool_use", "tool-call"
CALL_ID = "tool_call_id", "tool_use_id", "toolCallId", "toolUseId", "call_id"


def first(fields: Any, *names: str) -> Any:
    """The first of these fields that has a value."""
    found = map(fields.get, names) if isinstance(fields, dict) else ()
    return next((value for value in found if value is not None), None)


def _decoded(value: Any) -> Any:
    """Exports often hold a list or an object as a string of JSON, and sometimes twice over."""
    if isinstance(value, str) and re.match(r'\s*"?[{\[]', value):
        with suppress(ValueError, RecursionError):
            return _decoded(json.loads(value))
    return value


def nested(value: Any, *path: str) -> Any:
    for key in path:
        value = _decoded(first(value, key))
    return value


def _shape(value: Any) -> str:
    """A value's kind, for an error message."""
    if not isinstance(value, dict):
        return "a list" if isinstance(value, list) else f"the value {to_json(value)[:30]}"
    kind = f" of type {str(value['type'])[:40]!r}" if "type" in value else ""
    return f"an object{kind} with the keys {', '.join(map(repr, value))[:120] or '(none)'}"


def is_message(value: Any) -> bool:
    kind = first(value, "type")
    is_item = kind in ("constructor", "message") or _kind(kind) not in (None, "text", "media")
    return is_item or first(value, "role", "from", "parts") is not None


def conversation_in(record: Json) -> tuple[list[Message], list[Json]]:
    """The messages of its request and its reply, and its tools."""
    items, tools = _request(first(record, "inputs", "request") or record)
    in_langsmith = nested(record, "extra", "invocation_params", "tools")
    in_telemetry = nested(record, "metadata", "attributes", "gen_ai.tool.definitions")
    tools = tools or nested(record, "tools") or in_langsmith or in_telemetry or []
    if not isinstance(tools, list):
        raise ValueError(f'"tools" is {_shape(tools)}, and not a list')
    replies = _reply(_decoded(first(record, "outputs", "output", "response")))
    asked, answered = _messages(items), _messages(replies)
    if any(message["role"] == "user" for message in answered):  # a graph gives its whole state
        asked = [m for m in asked if m["role"] == "system" and m not in answered]
    return asked + answered, [one for each in tools for one in _tools(each)]


def _request(request: Any) -> tuple[list[Any], Any]:
    """A request's messages and tools, in their own format."""
    if isinstance(request := _decoded(request), list):
        items = [each for item in request for each in (item if isinstance(item, list) else [item])]
        # Langfuse's LangChain handler lists each tool as one more message.
        tools = [item for item in items if _is_schema(item)]
        return [item for item in items if item not in tools], [tool["content"] for tool in tools]
    if (history := _decoded(first(request, *HISTORIES))) is None:
        raise ValueError(f'expected "messages", and found {_shape(request)}')
    if request.get("previous_response_id"):
        raise ValueError('its history is not in the log, but behind "previous_response_id"')
    is_one = is_message(history) or (isinstance(history, str) and "messages" not in request)
    items, tools = _request([history] if is_one else history)
    options = (nested(request, "config") or {}) | request  # Gemini's SDK keeps them apart
    if system := first(options, *SYSTEMS):
        items.insert(0, {"role": "system", "content": first(system, "parts") or system})
    return items, _decoded(first(options, "tools", "functions")) or tools


def _reply(output: Any) -> list[Any]:
    if not output:
        return []
    if is_message(output):
        return [{"role": "assistant"} | output if "parts" in output else output]
    is_parts = isinstance(output, list) and first(output[0], "type") in REPLY_PARTS
    if is_parts or isinstance(output, str):
        return [{"role": "assistant", "content": output}]
    if isinstance(output, list):
        return [item for each in output for item in _reply(each)]
    if (key := next((key for key in REPLIES if first(output, key) is not None), None)) is None:
        return _reply(to_json(output))  # structured output
    return _reply(output[key][:1] if key in ("choices", "candidates") else output[key])


def _is_schema(item: Any) -> bool:
    is_bare = first(item, "role") == "tool" and item.keys() == {"role", "content"}
    return is_bare and first(item["content"], "function", "parameters", "input_schema") is not None


def _messages(items: Iterable[Any]) -> list[Message]:
    messages: list[Message] = []
    for position, item in enumerate(items, 1):
        try:
            _add(messages, {"role": "user", "content": item} if isinstance(item, str) else item)
        except ValueError as error:
            raise ValueError(f"message {position}: {error}") from None
        except (LookupError, TypeError, AttributeError):
            raise ValueError(f"message {position}: unknown format: {_shape(item)}") from None
    return messages


def _tools(given: Any) -> list[Json]:
    """Gemini lists several in one."""
    if isinstance(listed := first(given, "function_declarations", "functionDeclarations"), list):
        return [tool for each in listed for tool in _tools(each)]
    function = first(given, "function") or _decoded(given)
    if not first(function, "name"):
        raise ValueError(f"a tool that is no function: {_shape(given)}")
    known = {"name": function["name"], "description": function.get("description")}
    known["parameters"] = first(function, "parameters", "input_schema", "inputSchema")
    known = first(given, "function") or {key: value for key, value in known.items() if value}
    return [{"type": "function", "function": known}]


def _kind(name: Any) -> str | None:
    return KIND_OF.get(str(name).strip().lower().replace("_", "").replace("-", ""))


def _part(part: Any) -> tuple[str | None, Any]:
    """Its kind and its fields. Gemini and Bedrock give the kind as a key, and not as a `type`."""
    if not isinstance(part, dict):
        return ("text", {"text": part}) if isinstance(part, str) else (None, part)
    if part.get("thought") or "type" in part:
        return "reasoning" if part.get("thought") else _kind(part["type"]), part
    key = next((key for key in part if _kind(key) and part[key] is not None), "")
    return _kind(key), part[key] if isinstance(part.get(key), dict) else part


def _add(messages: list[Message], item: Json) -> None:
    if item.get("type") == "constructor":  # the envelopes of LangChain's `dumpd`
        item = item["kwargs"] | {"type": re.sub("Message(Chunk)?$", "", item["id"][-1])}
    item = item | item.get("data", {})  # and of its `messages_to_dict`
    name = first(item, "role", "from", "type") or "user"
    # Langfuse's handler for JavaScript puts the tool's name in place of the role.
    role = _kind(name) or (_waiting(messages) and "result")
    content = first(item, "content", "parts", "value", "output")
    if role == "call":
        # Responses and ShareGPT list each call by itself, after the words that came with it.
        if not messages or messages[-1]["role"] != "assistant":
            messages.append({"role": "assistant", "content": None})
        calls = _decoded(item.get("value", item))
        return _add_calls(messages, calls if isinstance(calls, list) else [calls])
    if role not in ("system", "user", "assistant", "result", "reasoning"):
        raise ValueError(f"unknown role or type {str(name)[:40]!r}")
    parts = list(map(_part, content if isinstance(content, list) else [content or ""]))
    results = [fields for kind, fields in parts if kind == "result"]
    for result in results:
        said = first(result, "content", "response", "result", "output")
        _add_result(messages, first(result, *CALL_ID, "id"), said)
    if role == "result" and not results:
        _add_result(messages, first(item, *CALL_ID), content)
    said = [each for each in parts if each[0] not in ("call", "result", "reasoning")]
    if role in ("result", "reasoning") or (results and not said):
        return None
    # LangChain lists the calls of such parts in `tool_calls` too.
    calls = item.get("tool_calls") or item.get("toolCalls")
    calls = calls or first(item.get("additional_kwargs"), "tool_calls")
    calls = list(_decoded(calls) or (fields for kind, fields in parts if kind == "call"))
    calls += filter(None, [*(item.get("invalid_tool_calls") or ()), item.get("function_call")])
    if not (calls or item.keys() & {"content", "parts", "value"}):
        raise LookupError
    messages.append({"role": role, "content": _content(said) or (None if calls else "")})
    return _add_calls(messages, calls)


def _add_calls(messages: list[Message], calls: list[Any]) -> None:
    for call in calls:
        function, made = call.get("function", call), messages[-1].setdefault("tool_calls", [])
        name = first(function, "name", "toolName") or function["name"]
        arguments = _decoded(first(function, "arguments", "args", "input") or {})
        called = {"name": _text(name), "arguments": _text(arguments)}
        call_id = first(call, *CALL_ID, "id") or f"call_{len(messages)}_{len(made)}"
        made.append({"id": _text(call_id), "type": "function", "function": called})


def _waiting(messages: list[Message]) -> list[Json]:
    """The calls that have no result yet, if results come in their order."""
    for answered, message in enumerate(reversed(messages)):
        if message["role"] != "tool":
            return list(message.get("tool_calls", ())[answered:])
    return []


def _add_result(messages: list[Message], call_id: Any, content: Any) -> None:
    if not (call_id or _waiting(messages)):
        raise ValueError("a tool's result that answers no call")
    if isinstance(content, dict) and content.keys() == {"type", "value"}:  # Vercel's envelope
        content = content["value"]
    # A tool may return a list of its own, which is data and not parts.
    listed = content if isinstance(content, list) else ()
    has_parts = any(_kind(first(each, "type")) in ("text", "media") for each in listed)
    content = _content(map(_part, listed)) if has_parts else _text(content)
    call_id = _text(call_id or _waiting(messages)[0]["id"])
    messages.append({"role": "tool", "tool_call_id": call_id, "content": content})


def _content(parts: Iterable[tuple[str | None, Any]]) -> Any:
    """A string, unless it holds more than text."""
    blocks = [_block(*each) for each in parts]
    if all(block["type"] == "text" for block in blocks):
        return "\n".join(block["text"] for block in blocks)
    return blocks


def _block(kind: str | None, fields: Any) -> Json:
    if kind == "text":
        return {"type": "text", "text": _text(first(fields, "text", "content", "refusal"))}
    if kind != "media" or "type" not in fields:
        raise ValueError(f"unknown content block: {_shape(fields)}")
    if (name := fields["type"]) in ("image_url", "input_audio", "file"):
        return {"type": name, name: fields.get(name)}
    if url := first(fields, "image_url", "image") or first(fields.get("source"), "url"):
        return {"type": "image_url", "image_url": {"url": url}}
    from langchain_core.messages import HumanMessage, convert_to_openai_messages

    converted: Any = convert_to_openai_messages(
        HumanMessage([fields]), pass_through_unknown_blocks=False
    )
    return dict(converted["content"][0])


def _text(value: Any) -> str:
    return "" if value is None else value if isinstance(value, str) else to_json(value)
