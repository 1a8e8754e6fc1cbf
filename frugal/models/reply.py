"""From what a chat model gives, whole or in chunks, to one clean message."""

import ast
import json
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from langchain_core.messages import AIMessage, AIMessageChunk
from langchain_core.messages.ai import add_ai_message_chunks

from frugal.history import CALL_ID
from frugal.messages import Message, is_object, new_call_id
from frugal.models.convert import BOUND_TO, plain
from frugal.models.endpoints import Endpoint
from frugal.models.errors import Fault
from frugal.models.request import Request
from frugal.text import encodable

# Why a model stopped, in LangChain's words and in each provider's.
_FINISH_KEYS = (
    "normalized_finish_reason",
    "finish_reason",
    "stop_reason",
    "stopReason",
    "done_reason",
)
_WHOLE = {"", "stop", "end_turn", "stop_sequence", "tool_call", "tool_calls", "tool_use", "eos"}
_CAPPED = {"length", "max_tokens", "model_context_window_exceeded"}
_REFUSED = {"refusal", "content_filter", "safety", "sensitive"}
_FAILED = {"error", "insufficient_system_resource"}

# Local servers may leave a model's reasoning in its text, between tags such as <think>.
_NAMES = "think", "thinking", "thought", "reasoning", "scratchpad", "analysis", "seed:think"
_OPENING = [*(f"<{name}>" for name in _NAMES), "[think]", "◁think▷"]
_CLOSING = [f"{tag[0]}/{tag[1:]}" for tag in _OPENING]
_OPENING += ["<|channel|>analysis", "<|begin_of_thought|>"]  # these end in other words
_CLOSING += ["<|channel|>final<|message|>", "<|end_of_thought|>"]
_TAGS = _OPENING + _CLOSING
_BEGINNINGS = {tag[:end] for tag in _TAGS for end in range(1, len(tag))}
_LONGEST = max(map(len, _TAGS))
_TAG = re.compile("|".join(map(re.escape, _TAGS)), re.IGNORECASE)


@dataclass(frozen=True)
class Completion:
    message: Message
    model: str
    complete: bool = True  # false if the output cap, a content filter or a refusal ended it


class Draft:
    """One attempt's reply so far. It outlives a failure, since that may be billed too."""

    def __init__(self, endpoint: Endpoint, request: Request) -> None:
        self.endpoint, self.request, self.on_text = endpoint, request, request.on_text
        self.pieces: list[AIMessage] = []
        self.finish = ""
        self._answer, self._shown = Answer(), ""
        self._commentary: set[Any] = set()  # indexes of text blocks that are no part of the answer

    def add(self, piece: AIMessage) -> None:
        self.pieces.append(piece)
        said = (str(piece.response_metadata.get(key) or "").lower() for key in _FINISH_KEYS)
        self.finish = next((each for each in said if each not in ("", "other")), self.finish)
        for block in [piece.content] if isinstance(piece.content, str) else piece.content:
            self._answer.add(encodable(block if isinstance(block, str) else self._text_of(block)))
        # A model may reason with no opening tag. Until a reply of its own has shown that it does
        # not, its text waits for a closing one.
        may_be_thoughts = self.endpoint.traits.get("begins_thinking", self.endpoint.api == "chat")
        if self._answer.has_tags or not may_be_thoughts:
            self._show()

    @property
    def is_cut(self) -> bool:
        # The APIs that we know always say why a stream stopped.
        must_say = self.endpoint.api != "other" and isinstance(self.merged(), AIMessageChunk)
        return self.finish in _FAILED or (must_say and not self.finish)

    def merged(self) -> AIMessage:
        chunks = [each for each in self.pieces if isinstance(each, AIMessageChunk)]
        if len(chunks) > 1:
            self.pieces = [whole := add_ai_message_chunks(*chunks)]
            reports = [each.usage_metadata for each in chunks if each.usage_metadata]
            if reports and self.endpoint.api == "chat":  # each is a total so far, not an increment
                whole.usage_metadata = reports[-1]
        return self.pieces[-1] if self.pieces else AIMessage("")

    def void(self) -> None:
        if self._shown and self.on_text:
            self.on_text(None)
        self._shown = ""

    def finished(self, checksum: int | None) -> Completion:
        """Raises Fault if it is of no use. `checksum` is from `drop_stale_thinking`."""
        whole = self.merged()
        if self.is_cut:
            raise Fault("cut")
        self._answer.end()
        traits, text, calls = self.endpoint.traits, self._answer.text.strip(), _calls(whole)
        if self._answer.began_inside:
            traits["begins_thinking"] = True
        is_still_thinking = traits.get("begins_thinking") and not self._answer.has_tags
        if self.finish in _CAPPED and (calls or not text or is_still_thinking):
            raise Fault("capped")
        if self.finish in _REFUSED and (calls or not text):
            raise Fault("refused")
        if not (calls or text):
            raise Fault("empty")
        if self.finish in _WHOLE:
            traits.setdefault("begins_thinking", False)
        self._show()
        message: Message = {"role": "assistant", "content": text}
        if calls:
            message["tool_calls"] = _mended(calls, self.request.messages)
            kept = [(call["id"], call["function"]["arguments"]) for call in message["tool_calls"]]
            is_unchanged = kept == [(call_id, arguments or "{}") for call_id, _, arguments in calls]
            if reasoning := _reasoning(whole, with_calls=is_unchanged):
                message |= reasoning | {"reasoned_by": self.endpoint.name}
                if checksum is not None:
                    message.setdefault("origin", {})[BOUND_TO] = checksum
        complete = self.finish in _WHOLE and not whole.additional_kwargs.get("refusal")
        return Completion(message, self.endpoint.model, complete)

    def _text_of(self, block: dict[str, Any]) -> str:
        if block.get("type") == "refusal":
            return str(block.get("refusal") or "")
        index = block.get("index", id(block))
        if (block.get("extras") or block).get("phase") == "commentary":
            self._commentary.add(index)
        is_answer = block.get("type") == "text" and index not in self._commentary
        return str(block.get("text") or "") if is_answer else ""

    def _show(self) -> None:
        text = self._answer.text
        if self.on_text and text != self._shown:
            if not text.startswith(self._shown):
                self.void()
            if new := text[len(self._shown) :]:
                self.on_text(new)
            self._shown = text


class Answer:
    """The text outside a model's reasoning tags, from pieces that may split a tag anywhere."""

    def __init__(self) -> None:
        self.text = ""
        self.has_tags = False
        self.began_inside = False  # the server's template wrote the opening tag, so we got none
        self._inside, self._held = False, ""

    def add(self, piece: str) -> None:
        rest, self._held = self._held + piece, ""
        while tag := _TAG.search(rest):
            self._keep(rest[: tag.start()])
            closes = tag[0].lower() in _CLOSING
            if closes and not self.has_tags:
                self.text, self.began_inside = "", True
            self._inside, self.has_tags, rest = not closes, True, rest[tag.end() :]
        near_end = range(max(len(rest) - _LONGEST, 0), len(rest))
        start = next((at for at in near_end if rest[at:].lower() in _BEGINNINGS), len(rest))
        self._held = rest[start:]
        self._keep(rest[:start])

    def end(self) -> None:
        self._keep(self._held)
        self._held = ""

    def _keep(self, text: str) -> None:
        if not self._inside:
            self.text += text if self.text else text.lstrip()


def _calls(reply: AIMessage) -> list[tuple[Any, Any, str]]:
    """Id, name and arguments, as written where possible: LangChain completes arguments that were
    cut short, which would turn an amount of 120 into 12."""
    if isinstance(reply, AIMessageChunk):
        return [(c["id"], c["name"], c["args"] or "") for c in reply.tool_call_chunks]
    written = reply.additional_kwargs.get("tool_calls") or plain(reply)["tool_calls"]
    return [(c.get("id"), c["function"]["name"], c["function"]["arguments"]) for c in written]


def _mended(calls: Sequence[tuple[Any, Any, str]], sent: Sequence[Message]) -> list[Message]:
    mended, used = [], {each.get("tool_call_id") for each in sent}
    for call_id, name, arguments in calls:
        if call_id in used or not CALL_ID.fullmatch(str(call_id or "")):
            call_id = new_call_id()
        used.add(call_id)
        function = {"name": name or "unknown", "arguments": repair(encodable(arguments))}
        mended.append({"id": str(call_id), "type": "function", "function": function})
    return mended


def _reasoning(reply: AIMessage, *, with_calls: bool) -> Message:
    """What the provider wants back with its tool calls. See `convert.for_endpoint`."""
    ordinary = "tool_calls", "function_call", "refusal"
    kept = {k: v for k, v in reply.additional_kwargs.items() if v and k not in ordinary}
    blocks = [each for each in reply.content if isinstance(each, dict)]
    calls = "function_call", "tool_use", "tool_call", "tool_call_chunk", "invalid_tool_call"
    if any(each.get("type") not in ("text", *calls) or "phase" in each for each in blocks):
        said = reply.response_metadata
        kept["blocks"] = [each for each in blocks if with_calls or each.get("type") not in calls]
        kept["origin"] = {k: said[k] for k in ("model_provider", "output_version") if k in said}
    return kept


def repair(arguments: str) -> str:
    """Mend the form, never the content: arguments that were cut short stay broken."""
    if is_object(arguments):
        return arguments
    text = arguments.strip().removeprefix("```json").strip("`").strip()
    if text in ("", "null"):
        return "{}"
    parsers: tuple[Callable[[], Any], ...] = (
        lambda: json.loads(text, strict=False),
        lambda: json.loads(json.loads(text)),  # encoded twice
        lambda: ast.literal_eval(text),  # single quotes
        lambda: json.loads(re.sub(r",\s*}$", "}", text.removeprefix("{}"))),
    )
    for parse in parsers:
        with suppress(ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
            if is_object(mended := json.dumps(parse(), ensure_ascii=False)):
                return mended
    return arguments
