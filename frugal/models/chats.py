"""The LangChain chat model of each endpoint. Connections belong to the event loop that made them,
so each loop gets its own."""

import asyncio
import threading
from collections.abc import AsyncGenerator, Callable
from typing import Any

from frugal.cost import prices
from frugal.errors import FrugalError
from frugal.models.endpoints import STAND_IN, Endpoint
from frugal.settings.models import ModelSettings

# The SDKs add others from the environment, such as OpenAI's organisation, whatever the endpoint.
HEADERS = "host", "accept", "content-", "user-agent", "x-stainless-", "anthropic-"
Loop = asyncio.AbstractEventLoop


class Chats:
    def __init__(self, settings: ModelSettings, stand_in: Callable[[], Any] | None) -> None:
        """`stand_in` makes an HTTP client that reaches the stand-in provider."""
        self.settings, self._stand_in = settings, stand_in
        self._chats: dict[Loop, dict[tuple[Endpoint, str], Any]] = {}  # by endpoint and API
        self._closers: dict[Loop, AsyncGenerator[None, None]] = {}
        self._lock = threading.Lock()

    async def open(self, endpoint: Endpoint) -> Any:
        if (loop := asyncio.get_running_loop()) not in self._chats:
            self._chats[loop], self._closers[loop] = {}, self._close_at_end(loop)
            await anext(self._closers[loop])
        chats, key = self._chats[loop], (endpoint, endpoint.api)

        def make() -> None:
            with self._lock:
                prices.tariff(endpoint.model, self.settings)
                chats[key] = chats.get(key) or endpoint.given or self._chat(endpoint)

        if key not in chats:  # imports, certificates and prices all come from disk
            await asyncio.to_thread(make)
        return chats[key]

    async def aclose(self) -> None:
        for loop, closer in list(self._closers.items()):
            if loop is asyncio.get_running_loop():
                await closer.aclose()
            elif loop.is_running():
                asyncio.run_coroutine_threadsafe(closer.aclose(), loop)

    async def _close_at_end(self, loop: Loop) -> AsyncGenerator[None, None]:
        """`asyncio.run` closes unfinished generators as it ends, and so the loop's clients."""
        try:
            yield
        finally:
            del self._closers[loop]
            for (endpoint, _), chat in list(self._chats.pop(loop).items()):
                if not endpoint.given:
                    await chat.http_async_client.aclose()

    def _client(self, endpoint: Endpoint) -> Any:
        import httpx2

        async def send_own_key_only(request: httpx2.Request) -> None:
            for name in [name for name in request.headers if not name.startswith(HEADERS)]:
                del request.headers[name]
            if request.url.host == httpx2.URL(endpoint.url).host:  # a redirect may lead elsewhere
                request.headers.update(endpoint.key_headers)

        if endpoint.provider != STAND_IN:
            limits = httpx2.Limits(max_connections=None, keepalive_expiry=30)
            return httpx2.AsyncClient(limits=limits, event_hooks={"request": [send_own_key_only]})
        if not self._stand_in:
            raise FrugalError("No provider is set. Set OPENAI_API_KEY in .env.")
        return self._stand_in()

    def _chat(self, endpoint: Endpoint) -> Any:
        import httpx2

        seconds = self.settings.timeout
        chat: Any
        common: dict[str, Any] = {
            # LangChain knows a model by its bare name. Each request gives the provider's.
            "model": endpoint.model.rpartition("/")[2],
            "api_key": "set by the HTTP client",
            "http_async_client": self._client(endpoint),
            "timeout": httpx2.Timeout(seconds, connect=min(seconds, 5)),
            "stream_chunk_timeout": None,
            "max_retries": 0,
            "require_finish_signal": False,  # `Draft` checks that, for every kind of model
        }
        if endpoint.api == "anthropic":
            from langchain_anthropic import ChatAnthropic

            chat = ChatAnthropic(base_url=endpoint.url.removesuffix("/v1"), **common)
        else:
            from frugal.models.compatible import ChatCompatible, ChatResponses

            responses = endpoint.api == "responses"
            chat = (ChatResponses if responses else ChatCompatible)(
                base_url=endpoint.url, use_responses_api=responses, openai_proxy=None, **common
            )
        if levels := (chat.profile or {}).get("reasoning_effort_levels"):
            endpoint.traits.setdefault("efforts", levels)
        return chat
