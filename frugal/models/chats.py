"""The LangChain chat model of each endpoint. Connections belong to the event loop that made them,
so each loop gets its own."""

import asyncio
from collections.abc import AsyncGenerator
from typing import Any

from frugal.errors import FrugalError
from frugal.models.endpoints import STAND_IN, Endpoint

# The SDKs add others from the environment, such as OpenAI's organisation, whatever the endpoint.
HEADERS = "host", "accept", "content-", "user-agent", "x-stainless-", "anthropic-"
Key = tuple[asyncio.AbstractEventLoop, Endpoint, str]  # the last is its API, which may change


class Chats:
    def __init__(self, timeout: float, stand_in: Any) -> None:
        self._timeout, self._stand_in = timeout, stand_in
        self._open: dict[Key, tuple[asyncio.Future[Any], AsyncGenerator[Any]]] = {}

    async def open(self, endpoint: Endpoint) -> Any:
        if endpoint.given:
            return endpoint.given
        if (key := (asyncio.get_running_loop(), endpoint, endpoint.api)) not in self._open:
            lifetime = self._lifetime(key)
            self._open[key] = asyncio.ensure_future(anext(lifetime)), lifetime
        return await asyncio.shield(self._open[key][0])

    async def aclose(self) -> None:
        for (loop, *_), (made, lifetime) in list(self._open.items()):
            if loop is asyncio.get_running_loop():
                await asyncio.wait([made])
                await lifetime.aclose()
            elif loop.is_running():
                asyncio.run_coroutine_threadsafe(lifetime.aclose(), loop)

    async def _lifetime(self, key: Key) -> AsyncGenerator[Any]:
        """`asyncio.run` closes unfinished generators as it ends, and so the loop's connections."""
        try:
            chat = await asyncio.to_thread(self._chat, key[1])  # it reads modules and certificates
            async with chat.http_async_client:
                yield chat
        finally:
            del self._open[key]

    def _client(self, endpoint: Endpoint) -> Any:
        import httpx2

        async def send_own_key_only(request: httpx2.Request) -> None:
            for name in [name for name in request.headers if not name.startswith(HEADERS)]:
                del request.headers[name]
            if request.url.host == host:  # a redirect may lead elsewhere
                request.headers.update(endpoint.key_headers)

        if endpoint.provider != STAND_IN:
            host, hooks = httpx2.URL(endpoint.url).host, {"request": [send_own_key_only]}
            limits = httpx2.Limits(max_connections=None, keepalive_expiry=30)
            return httpx2.AsyncClient(limits=limits, event_hooks=hooks)
        if not self._stand_in:
            raise FrugalError("No provider is set. Set OPENAI_API_KEY in .env.")
        return self._stand_in.async_client()

    def _chat(self, endpoint: Endpoint) -> Any:
        import httpx2

        chat: Any
        common: dict[str, Any] = {
            # LangChain knows a model by its bare name. Each request gives the provider's.
            "model": endpoint.model.rpartition("/")[2],
            "api_key": "set by the HTTP client",
            "http_async_client": self._client(endpoint),
            "timeout": httpx2.Timeout(self._timeout, connect=min(self._timeout, 5)),
            "stream_chunk_timeout": None,
            "max_retries": 0,
            "require_finish_signal": False,  # `Draft` checks that, for every kind of model
        }
        if endpoint.api == "anthropic":
            from langchain_anthropic import ChatAnthropic

            chat = ChatAnthropic(base_url=endpoint.url.removesuffix("/v1"), **common)
        else:
            from frugal.models.compatible import CHATS

            # It would make a blocking client that is never used, and load certificates for it.
            common["http_client"] = httpx2.Client(transport=httpx2.BaseTransport())
            chat = CHATS[endpoint.api](base_url=endpoint.url, openai_proxy=None, **common)
        if levels := (chat.profile or {}).get("reasoning_effort_levels"):
            endpoint.traits.setdefault("efforts", levels)
        return chat
