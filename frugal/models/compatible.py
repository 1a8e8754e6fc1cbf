"""ChatOpenAI, for the many servers whose chat completions are nearly OpenAI's. It differs in this:

- Reasoning and thought signatures are kept in `additional_kwargs`, and sent back from there.
- Usage is read in every dialect, and a running total in a stream counts once.
- Streamed tool calls are put together however they are numbered.
- The body goes straight to the HTTP client. The SDK's work on it would be most of a call's CPU.
"""

from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Any, cast

import httpx2
import orjson
from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage
from langchain_core.outputs import ChatGenerationChunk, ChatResult
from langchain_openai import ChatOpenAI
from openai import APIStatusError, AsyncStream

from frugal.messages import parsed, text_of, to_json
from frugal.models.errors import Fault
from frugal.models.request import Json

JSON = "application/json"
ROLES = {"system": "system", "human": "user", "ai": "assistant", "tool": "tool"}
HEAD = "model", "service_tier", "finish_reason"
SENT_BACK = "reasoning_content", "reasoning_details", "tool_calls"


class _Chat(ChatOpenAI):
    async def embed(self, model: str, texts: list[str], options: Json) -> tuple[Any, AIMessage]:
        """The vectors, and a message with the usage, which LangChain's embeddings would drop."""
        body = {"model": model, "input": texts, "encoding_format": "float"} | options
        [answer] = [each async for each in self._post("/embeddings", body, "data")]
        rows = sorted(answer.get("data") or (), key=lambda row: row.get("index") or 0)
        billed = AIMessage("", usage_metadata=read_usage(answer.get("usage") or {}))
        return [row["embedding"] for row in rows], billed

    async def _post(self, path: str, body: Json, expected: str) -> AsyncIterator[Json]:
        """The whole reply, or each chunk of it. A reply of the right API has the `expected` key."""
        sdk, url = self.root_async_client, f"{self.openai_api_base}{path}"
        headers = {"accept": JSON, "content-type": JSON, "user-agent": sdk.user_agent}
        sent = {"content": orjson.dumps(body), "headers": headers, "timeout": self.request_timeout}
        async with cast(Any, self.http_async_client).stream("POST", url, **sent) as response:
            if not response.is_success:
                raise await _refusal(response)
            # Some servers answer a request for a stream with a whole reply, or do not label it.
            is_stream = "event-stream" in response.headers.get("content-type", "")
            text = b"" if is_stream else (await response.aread()).strip()
            if is_stream or text.startswith((b"data:", b":")):
                async with AsyncStream[Any](
                    cast_to=object, response=response, client=sdk
                ) as chunks:
                    async for chunk in chunks:
                        yield chunk
                return
        # A blank or half a reply raises here, and counts as cut. A web page is garbled.
        whole = orjson.loads(text) if text[:1] in (b"{", b"") else {}
        if whole.get("error"):
            raise APIStatusError("", response=response, body=whole)
        if whole.get(expected) is None and not whole.get("usage"):
            raise Fault("garbled")
        yield whole


async def _refusal(response: httpx2.Response) -> APIStatusError:
    """Its status counts, even if its body never comes."""
    body = None
    with suppress(httpx2.HTTPError):
        body = parsed((await response.aread()).decode(errors="replace").strip())
    return APIStatusError("", response=response, body=body)


class ChatResponses(_Chat):
    """OpenAI's Responses API. The SDK does not check what is in `extra_body`."""

    use_responses_api: bool | None = True

    def _get_request_payload(self, *args: Any, **kwargs: Any) -> Json:
        payload = super()._get_request_payload(*args, **kwargs)
        bulk = {name: payload.pop(name) for name in ("input", "tools") if name in payload}
        return payload | {"extra_body": bulk | payload["extra_body"]}


class ChatCompatible(_Chat):
    use_responses_api: bool | None = False

    async def _agenerate(self, messages: Any, *_: Any, **options: Any) -> ChatResult:
        pieces = _Pieces()
        text = "".join([pieces.add(chunk) async for chunk in self._chunks(messages, options)])
        return ChatResult(generations=[ChatGenerationChunk(message=pieces.message(text))])

    async def _astream(
        self, messages: Any, *_: Any, **options: Any
    ) -> AsyncIterator[ChatGenerationChunk]:
        pieces = _Pieces()
        async for chunk in self._chunks(messages, options | {"stream": True}):
            yield ChatGenerationChunk(message=AIMessageChunk(content=pieces.add(chunk)))
        yield ChatGenerationChunk(message=pieces.message(""))

    def _chunks(self, messages: Any, options: Json) -> AsyncIterator[Json]:
        body = {k: v for k, v in options.items() if k not in ("extra_body", "stop", "run_manager")}
        body |= options["extra_body"] | {"messages": list(map(_on_the_wire, messages))}
        return self._post("/chat/completions", body, "choices")


CHATS = {"chat": ChatCompatible, "responses": ChatResponses}


def _on_the_wire(message: BaseMessage) -> Json:
    sent = {"role": ROLES[message.type], "content": message.content or None}
    if message.type == "tool":
        return sent | {"tool_call_id": vars(message)["tool_call_id"]}
    return sent | {k: v for k, v in message.additional_kwargs.items() if k in SENT_BACK}


class _Pieces:
    """Everything of one reply but its text, gathered from a whole body or from chunks."""

    def __init__(self) -> None:
        self._head: Json = {}
        self._usage: Any = None
        self._has_ended = False  # some servers give no finish reason
        self._calls: list[Any] = []
        self._by_index: dict[Any, Json] = {}
        self._thoughts = ""
        self._details: list[Json] = []
        self._refused = False

    def add(self, chunk: Json) -> str:
        """Gives the chunk's text."""
        choice = (chunk.get("choices") or [{}])[0]
        said = (chunk | choice).items()
        self._head |= {key: value for key, value in said if value and key in HEAD}
        usage = read_usage(chunk.get("usage") or {})
        self._usage = usage or self._usage
        whole = not choice.get("delta") and choice.get("message") is not None
        part = choice.get("message" if whole else "delta") or {}
        self._has_ended = whole or (bool(usage) and not any(part.values()))
        self._thoughts += part.get("reasoning_content") or ""
        self._refused = self._refused or bool(part.get("refusal"))
        for piece in part.get("reasoning_details") or ():
            self._add_detail(piece, whole)
        for piece in part.get("tool_calls") or ():
            self._add_call(piece, whole)
        return text_of(part) or part.get("refusal") or ""

    def message(self, text: str) -> AIMessageChunk:
        """A chunk even for a whole reply, as only a chunk keeps the arguments as written."""
        signatures = [call.pop("signature", {}) for call in self._calls]
        extras = {
            "reasoning_content": self._thoughts,
            "reasoning_details": self._details,
            "signatures": any(signatures) and signatures,
            "refusal": self._refused,
        }
        return AIMessageChunk(
            content=text,
            tool_call_chunks=[call | {"index": n} for n, call in enumerate(self._calls)],
            additional_kwargs={name: value for name, value in extras.items() if value},
            response_metadata=({"finish_reason": "stop"} if self._has_ended else {}) | self._head,
            usage_metadata=self._usage,
        )

    def _add_detail(self, piece: Json, whole: bool) -> None:
        """OpenRouter streams a block of reasoning in pieces, and checks it whole."""
        keys = "index", "type"
        same = [old for old in self._details if all(old.get(k) == piece.get(k) for k in keys)]
        if whole or not same or piece.get("type") == "reasoning.encrypted":
            self._details.append(dict(piece))
            return
        for key, value in piece.items():
            if value and key in ("text", "summary"):
                same[-1][key] = (same[-1].get(key) or "") + value
            elif value:
                same[-1][key] = value

    def _add_call(self, piece: Json, whole: bool) -> None:
        function, call = piece.get("function") or {}, self._by_index.get(piece.get("index"))
        # Some servers give every call the same index, or none: a new id and name start a new one.
        is_next = call and function.get("name") and piece.get("id") not in (None, "", call["id"])
        if whole or is_next or not call:
            call = self._by_index[piece.get("index")] = {"id": piece.get("id"), "args": ""}
            self._calls.append(call)
        arguments = function.get("arguments") or ""
        call["name"] = function.get("name") or call.get("name")
        call["args"] += arguments if isinstance(arguments, str) else to_json(arguments)
        if piece.get("extra_content"):
            call["signature"] = {"extra_content": piece["extra_content"]}


def read_usage(usage: Json) -> Any:
    """LangChain's `usage_metadata`, from the `usage` of any compatible server. None if blank."""
    flat = dict(usage)
    for name, details in usage.items():
        if name.endswith("_details") and isinstance(details, dict):
            flat |= {kind: number for kind, number in details.items() if number}

    def first(*names: str) -> int:
        return next((max(0, int(flat[name])) for name in names if flat.get(name)), 0)

    prompt = first("prompt_tokens", "input_tokens")
    cached = first("cached_tokens", "prompt_cache_hit_tokens", "cache_read_input_tokens")
    written = first("cache_write_tokens", "cache_creation_input_tokens")
    output, reasoning = first("completion_tokens", "output_tokens"), first("reasoning_tokens")
    # Relays of Claude leave the cache's reads, or its writes, or both out of the prompt's count.
    is_claudes_own = not first("prompt_tokens") and "cache_read_input_tokens" in usage
    if is_claudes_own or cached > prompt or (written > prompt and not cached):
        prompt += cached + written
    elif cached + written > prompt:
        prompt += written
    elif (unlisted := first("total_tokens") - prompt - output) > 0:
        if unlisted in (written, cached + written):
            prompt += unlisted
        else:  # Gemini leaves its reasoning out of the output's
            output, reasoning = output + unlisted, reasoning or unlisted
    counts = {"input_tokens": prompt, "output_tokens": output, "total_tokens": prompt + output}
    details = {
        "input_token_details": {"cache_read": cached, "cache_creation": written},
        "output_token_details": {"reasoning": reasoning},
    }
    return counts | details if prompt else None
