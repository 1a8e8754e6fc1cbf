"""One attempt at one endpoint. Slow to import, so the client loads it on its first call."""

from typing import Any

import httpx2
import openai
import orjson
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_openai import ChatOpenAI
from pydantic import Field

from app.core.llm import responses
from app.core.llm.endpoints import Endpoint
from app.core.llm.errors import Fault, refusal
from app.core.llm.reply import Draft
from app.core.llm.request import Body, encode


class Chat(ChatOpenAI):
    """ChatOpenAI with wire-format dicts in and out.

    Its own conversions drop reasoning, thought signatures and some cache counts, add up running
    usage totals, take a cut stream for a whole one, and cost most of a call's CPU.
    """

    endpoint: Any = Field(exclude=True, repr=False)

    @classmethod
    def at(cls, endpoint: Endpoint, http: httpx2.AsyncClient, timeout: float) -> "Chat":
        async def key() -> str:  # async, so that no sync client is built
            return endpoint.key or "none"

        chat = cls(
            model=endpoint.model.rpartition("/")[2],  # as its profile names it
            base_url=endpoint.url,
            api_key=key,
            timeout=httpx2.Timeout(timeout, connect=min(timeout, 5)),
            max_retries=0,  # the client retries, and nothing else does
            http_async_client=http,
            endpoint=endpoint,
        )
        if chat.profile:
            endpoint.traits.setdefault("efforts", chat.profile.get("reasoning_effort_levels"))
        return chat

    async def send(self, body: Body, draft: Draft) -> None:
        # Unlike ainvoke, agenerate inherits no callbacks, so nothing reaches the graph's stream.
        await self.agenerate([[]], tags=["nostream"], body=body, draft=draft)

    async def _agenerate(self, *_: Any, **call: Any) -> ChatResult:
        draft: Draft = call["draft"]
        try:
            await self._exchange(call["body"], draft)
        except openai.APIStatusError as error:
            raise self._refusal(error.response, error.body) from None
        except (openai.APITimeoutError, httpx2.TimeoutException):
            raise Fault("timeout") from None
        except openai.APIConnectionError as error:
            raise Fault("unreachable", type(error.__cause__).__name__) from None
        except httpx2.HTTPError:
            raise Fault("cut") from None
        except (ValueError, LookupError, TypeError, AttributeError):  # not JSON, or not its shape
            raise Fault("cut" if draft.began else "garbled") from None
        return ChatResult(generations=[ChatGeneration(message=AIMessage("".join(draft.text)))])

    async def _exchange(self, body: Body, draft: Draft) -> None:
        path = "/chat/completions" if "messages" in body else "/embeddings"
        if translated := "messages" in body and self.endpoint.traits.get("responses"):
            path, body = "/responses", responses.to_request(body)
        response = await self.root_async_client.post(
            path, cast_to=httpx2.Response, content=encode(body), stream=True
        )

        def absorb(data: str | bytes) -> None:
            event = responses.to_chunk(orjson.loads(data)) if translated else orjson.loads(data)
            draft.absorb(event)
            if event.get("error"):
                raise self._refusal(response, event)

        try:
            if "text/event-stream" not in response.headers.get("content-type", ""):
                absorb(await response.aread())
                if not draft.began:
                    raise Fault("empty")
                draft.finish = draft.finish or "stop"
                return
            async for event in httpx2.EventSource(response):
                if event.data.strip() == "[DONE]":
                    # Relays send this after a cut too. With usage, the reply did end.
                    draft.finish = draft.finish or ("stop" if draft.usage else "")
                elif event.data:
                    absorb(event.data)
            if not draft.finish:
                raise Fault("cut")
        finally:
            await response.aclose()

    def _refusal(self, response: httpx2.Response, body: Any) -> Fault:
        return refusal(
            response.status_code,
            body,
            response.headers,
            key=self.endpoint.key,
            quota_is_rate_limit=self.endpoint.traits.get("quota_is_rate_limit", False),
        )
