"""The stand-in provider: it answers by rules, and bills, caches and fails as a real one does."""

import asyncio
import math
import random
import re
import threading
import time
import zlib
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from typing import Any

import httpx2
import orjson

from frugal.context.tokens import MESSAGE_TOKENS, count
from frugal.messages import Message, is_object, text_of, to_json
from frugal.models.endpoints import STAND_IN
from frugal.rates import TYPICAL, PromptCache, prefixes
from frugal.testing import rules as generic
from frugal.testing.server import Served, serving

Body = dict[str, Any]

BASE_URL = f"http://{STAND_IN}/v1"
MIN_CACHED_TOKENS = 1024
FAULTS = "rate_limit", "server_error", "empty", "cut"
PARAMETERS = {
    *("model", "messages", "tools", "tool_choice", "parallel_tool_calls", "response_format"),
    *("stream", "stream_options", "max_tokens", "max_completion_tokens", "reasoning_effort"),
    *("temperature", "top_p", "stop", "seed", "n", "user"),
}
FIELDS = {"role", "content", "name", "tool_calls", "tool_call_id", "refusal", "reasoning_content"}


class StandIn:
    """`rules` take a request and give an assistant message, or None for the generic rules."""

    def __init__(
        self,
        rules: Callable[[Body], Message | None] | None = None,
        latency: float = 0,  # seconds
        *,
        fail_rate: float = 0,
        cache_seconds: float = 300,  # 0 for a provider that does not cache
    ) -> None:
        self.rules, self.latency = rules, latency
        self.fail_rate, self.cache_seconds = fail_rate, cache_seconds
        self.faults: deque[str] = deque()  # of FAULTS, for the next requests in turn
        self.on_request: Callable[[Body], None] | None = None
        self.billed: defaultdict[str, Counter[str]] = defaultdict(Counter)  # by model
        self._prefixes: dict[int, Any] = {}
        self._random = random.Random(0)
        self._lock = threading.Lock()

    def async_client(self) -> httpx2.AsyncClient:
        """For `ChatOpenAI(base_url=BASE_URL, http_async_client=...)`."""

        async def handle(request: httpx2.Request) -> httpx2.Response:
            served = self.respond(request.url.path, request.content)
            await asyncio.sleep(served.seconds)
            return httpx2.Response(served.status, headers=served.headers, content=served.content)

        return httpx2.AsyncClient(transport=httpx2.MockTransport(handle))

    def serve(self, port: int = 0) -> AbstractContextManager[str]:
        """Listen on a loopback port, and give the base URL."""
        return serving(self.respond, port)

    def respond(self, path: str, content: bytes) -> Served:
        with self._lock:
            if path == "/v1/usage":
                return Served(orjson.dumps(self.billed))
            if path not in ("/v1/chat/completions", "/v1/embeddings"):
                return error(404, "No such path")
            try:
                request = orjson.loads(content)
                if self.on_request:
                    self.on_request(request)
                if path == "/v1/embeddings":
                    return self._embed(request)
                check(request)
            except (ValueError, LookupError, TypeError, AttributeError) as reason:
                return error(400, f"Invalid request: {reason}")
            return self._chat(request)

    def _chat(self, request: Body) -> Served:
        fault = self.faults.popleft() if self.faults else None
        if self._random.random() < self.fail_rate:
            fault = self._random.choice(FAULTS)
        if fault == "rate_limit":
            return error(429, "Rate limit reached", {"retry-after": "0"})
        if fault == "server_error" or (fault == "cut" and not request.get("stream")):
            return error(503, "The server is overloaded")
        message: Message = {"role": "assistant", "content": ""}
        if fault != "empty":
            message = (self.rules and self.rules(request)) or generic.reply(request)
        usage = self._bill(request, count(_billed_text(message)), reported=fault != "cut")
        finish = "tool_calls" if message.get("tool_calls") else "stop"
        head = {"id": "stand-in", "created": int(time.time()), "model": request["model"]}
        if not request.get("stream"):
            choice = {"index": 0, "message": message, "finish_reason": finish}
            whole = head | {"object": "chat.completion", "choices": [choice], "usage": usage}
            return Served(orjson.dumps(whole), seconds=self.latency)
        chunks: list[Body] = [{"choices": [{"index": 0, "delta": d}]} for d in _deltas(message)]
        chunks.append({"choices": [{"index": 0, "delta": {}, "finish_reason": finish}]})
        sent = len(chunks) // 2 if fault == "cut" else None
        if request.get("stream_options", {}).get("include_usage"):
            chunks.append({"choices": [], "usage": usage})
        head["object"] = "chat.completion.chunk"
        events = [*(orjson.dumps(head | chunk) for chunk in chunks), b"[DONE]"][:sent]
        content = b"".join(b"data: %s\n\n" % event for event in events)
        return Served(content, 200, {"content-type": "text/event-stream"}, self.latency)

    def _embed(self, request: Body) -> Served:
        texts = [request["input"]] if isinstance(request["input"], str) else request["input"]
        rows = []
        for index, text in enumerate(texts):
            pairs = Counter(zlib.crc32(text[at : at + 2].encode()) % 256 for at in range(len(text)))
            length = sum(n * n for n in pairs.values()) ** 0.5 or 1
            vector = [pairs[slot] / length for slot in range(256)]
            rows.append({"object": "embedding", "index": index, "embedding": vector})
        usage = self._bill(request | {"input": texts}, 0)
        return Served(orjson.dumps({"data": rows, "model": request["model"], "usage": usage}))

    def _bill(self, request: Body, output: int, *, reported: bool = True) -> Body:
        whole = list(prefixes(_parts(request)))
        _, size = whole[-1]
        least = MIN_CACHED_TOKENS if self.cache_seconds and "messages" in request else math.inf
        rates = TYPICAL._replace(least_prefix=least, lifetime=self.cache_seconds)
        cached = int(PromptCache(rates, self._prefixes).send(whole, time.monotonic()))
        written = size - cached if rates.caches(size) else 0
        details = {"cached_tokens": cached, "cache_write_tokens": written}
        counts = {"calls": 1, "input_tokens": size, "output_tokens": output, **details}
        self.billed[request["model"]].update(counts if reported else {"unreported_calls": 1})
        return {
            "prompt_tokens": size,
            "completion_tokens": output,
            "total_tokens": size + output,
            "prompt_tokens_details": details,
        }


def check(request: Body) -> None:
    """Raises ValueError, with the reason, for a request that a strict provider refuses."""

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


def error(status: int, message: str, headers: dict[str, str] | None = None) -> Served:
    served = Served(orjson.dumps({"error": {"message": message}}), status)
    return served._replace(headers=served.headers | (headers or {}))


def _parts(request: Body) -> Iterator[tuple[object, int]]:
    """Each part of a request in the order in which it is cached, with its tokens."""
    yield request["model"], 0
    if request.get("tools"):
        yield (tools := to_json(request["tools"])), count(tools)
    for message in request.get("messages", ()):
        yield (message["role"], text := _billed_text(message)), count(text) + MESSAGE_TOKENS
    for text in request.get("input", ()):
        yield text, count(text)


def _billed_text(message: Message) -> str:
    functions = (call["function"] for call in message.get("tool_calls") or ())
    return text_of(message) + "".join(each["name"] + each["arguments"] for each in functions)


def _deltas(message: Message) -> Iterator[Body]:
    rest = {key: value for key, value in message.items() if key not in ("content", "tool_calls")}
    yield rest | {"content": ""}
    for piece in re.findall(r".{1,16}", text_of(message), re.DOTALL):
        yield {"content": piece}
    for index, call in enumerate(message.get("tool_calls") or ()):
        function = call["function"]
        yield {"tool_calls": [call | {"index": index, "function": function | {"arguments": ""}}]}
        yield {"tool_calls": [{"index": index, "function": {"arguments": function["arguments"]}}]}
