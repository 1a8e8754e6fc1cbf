"""Between our plain messages and LangChain's."""

import zlib
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, ToolMessage, convert_to_messages

from frugal.history import STANDARD_KEYS
from frugal.messages import Message, parsed, to_json
from frugal.models.endpoints import Endpoint

BOUND_TO = "frugal_bound_to"  # in a reply's metadata: the checksum of the request that it answers
_OWN_KEYS = {*STANDARD_KEYS, "meta", "reasoned_by"}
_THINKING = "thinking", "redacted_thinking", "reasoning", "reasoning_content"  # kinds of block


def plain(message: BaseMessage) -> Message:
    """Its text and its calls. The rest stays on the original."""
    if isinstance(message, ToolMessage):
        result = {"role": "tool", "tool_call_id": message.tool_call_id, "content": message.content}
        return result | {"meta": {"failed": message.status == "error"}}
    if not isinstance(message, AIMessage):
        role = "user" if message.type == "human" else getattr(message, "role", "system")
        return {"role": role, "content": message.content}
    written = [(call, to_json(call["args"])) for call in message.tool_calls]
    calls = [
        {"id": call["id"], "type": "function", "function": {"name": call["name"], "arguments": a}}
        for call, a in (*written, *((c, c["args"] or "") for c in message.invalid_tool_calls))
    ]
    meta = message.response_metadata.get("frugal", {})  # on a call that code made
    return {"role": "assistant", "content": str(message.text), "tool_calls": calls, "meta": meta}


def for_endpoint(
    messages: Sequence[Message], tools: Sequence[Any], endpoint: Endpoint
) -> tuple[list[BaseMessage], int | None]:
    """Messages from `history.tidy`, with any checksum from `drop_stale_thinking`."""
    asked = [_converted(each, endpoint, bool(tools)) for each in messages]
    checksum = None
    if endpoint.traits.get("binds_thinking"):
        asked, checksum = drop_stale_thinking(asked, tools)
    marked_models = endpoint.traits.get("cache_control")
    if endpoint.api == "anthropic" or (marked_models and marked_models in endpoint.model):
        # Claude caches up to each mark: the policy, which all threads share, and the thread so
        # far. A lone question is not sent again, so it is not worth the write premium.
        policy = [0] if asked[0].type == "system" else []
        for at in (*policy, *([-1] if tools or len(asked) > 2 else ())):
            text, mark = asked[at].content, {"type": "ephemeral"}
            block = {"type": "text", "text": text, "cache_control": mark}
            asked[at] = asked[at].model_copy(update={"content": [block]})
    return asked, checksum


def _converted(message: Message, endpoint: Endpoint, with_tools: bool) -> BaseMessage:
    has_reasoning = "reasoned_by" in message  # which may hold what JSON cannot, such as bytes
    if message["role"] == "assistant":
        message = _as_demanded(message, endpoint, with_tools)
    return convert_to_messages([message])[0] if has_reasoning else _from_json(to_json(message))


@lru_cache(maxsize=512)  # each request repeats the messages of the one before, so never change one
def _from_json(text: str) -> BaseMessage:
    return convert_to_messages([parsed(text)])[0]


def _as_demanded(message: Message, endpoint: Endpoint, with_tools: bool) -> Message:
    """A reply, with the reasoning and the signatures that this endpoint wants back on it."""
    content, calls, traits = message["content"], message.get("tool_calls", []), endpoint.traits
    extras = {key: value for key, value in message.items() if key not in _OWN_KEYS}
    blocks, origin = extras.pop("blocks", None), extras.pop("origin", {})
    if calls or with_tools:
        extras = traits.get("on_message", {}) | extras
    if calls and not endpoint.given:
        # LangChain would write the arguments anew, longer than the model wrote them.
        signed = extras.pop("signatures", None) or [traits.get("on_call", {})] * len(calls)
        extras["tool_calls"] = [call | more for call, more in zip(calls, signed, strict=False)]
        if endpoint.api == "responses" and not blocks:
            blocks = [{"type": "text", "text": content}] if content else []
            blocks += [
                {"type": "function_call", "call_id": c["id"], **c["function"]} for c in calls
            ]
    said = {"role": "assistant", "content": blocks or content, "tool_calls": calls}
    return said | {"additional_kwargs": extras, "response_metadata": origin}


def drop_stale_thinking(
    messages: Sequence[BaseMessage], head: Any
) -> tuple[list[BaseMessage], int]:
    """Claude refuses its own thinking once anything before it has changed, as when `load_tools`
    adds a tool or old turns are folded. `head` is whatever else the request starts with. Gives the
    messages to send, and their checksum, which the reply must carry as `BOUND_TO`."""
    sent, checksum = [], zlib.crc32(to_json(head).encode())
    for message in messages:
        is_valid = message.response_metadata.get(BOUND_TO) == checksum
        sent.append(message if is_valid or message.type != "ai" else _without_thinking(message))
        said = ascii([message.text, getattr(message, "tool_calls", message.type), is_valid])
        checksum = zlib.crc32(said.encode(), checksum)
    return sent, checksum


def _without_thinking(message: BaseMessage) -> BaseMessage:
    content = message.content
    if isinstance(content, list):
        content = [b for b in content if isinstance(b, str) or b.get("type") not in _THINKING]
    # Relays carry it beside the content, as `reasoning_details` or `thinking_blocks`.
    extras = message.additional_kwargs.items()
    kept = {key: value for key, value in extras if not key.startswith(_THINKING)}
    return message.model_copy(update={"content": content or "", "additional_kwargs": kept})
