"""One attempt at one endpoint, through its LangChain chat model."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager
from dataclasses import replace
from typing import Any

from frugal.cost import meter
from frugal.cost.meter import Payer
from frugal.cost.usage import Usage, read_usage, service_tier_of, usage_of
from frugal.errors import FrugalError
from frugal.models import history
from frugal.models.billing import Attempt, Billing
from frugal.models.chats import Chats, with_tools
from frugal.models.endpoints import Endpoint
from frugal.models.errors import MAYBE_BILLED, Fault, fault_of
from frugal.models.reply import Completion, Draft, OnText
from frugal.models.request import Request, parameters, with_cap


class Caller:
    def __init__(self, chats: Chats, billing: Billing) -> None:
        self.chats, self.billing = chats, billing

    async def call(
        self,
        endpoint: Endpoint,
        request: Request,
        payer: Payer,
        deadline: float,
        on_text: OnText | None,
    ) -> Completion:
        """Raises Fault, or OverBudget."""
        chat = await self.chats.open(endpoint)
        if request.texts:
            async with self._attempt(endpoint, request, payer, deadline) as attempt:
                return await _embed(chat, attempt)
        request = replace(request, messages=history.tidy(request.messages, endpoint))
        draft = Draft(endpoint, on_text)
        try:
            async with self._attempt(endpoint, request, payer, deadline) as attempt:
                try:
                    await self._chat(chat, request, draft)
                finally:
                    _note_usage(attempt, draft)
                return draft.reply(request.messages)
        except Fault:
            draft.void()
            raise

    @asynccontextmanager
    async def _attempt(
        self, endpoint: Endpoint, request: Request, payer: Payer, deadline: float
    ) -> AsyncIterator[Attempt]:
        attempt = await self.billing.begin(endpoint, request, payer, deadline)
        try:
            async with asyncio.timeout(deadline - time.time()):
                yield attempt
            attempt.outcome = "ok"
        except FrugalError:
            raise
        except Exception as error:
            is_rate_limit = endpoint.traits.get("quota_is_rate_limit", False)
            fault = fault_of(error, key=endpoint.key, quota_is_rate_limit=is_rate_limit)
            attempt.outcome, attempt.error = fault.kind, endpoint.explain(fault)
            if fault.was_accepted:
                attempt.usage = attempt.usage or attempt.estimate()
            raise fault from None
        finally:
            if attempt.outcome in MAYBE_BILLED:
                attempt.usage = attempt.usage or attempt.estimate()
            await self.billing.end(attempt)

    async def _chat(self, chat: Any, request: Request, draft: Draft) -> None:
        endpoint = draft.endpoint
        stream = draft.on_text is not None
        asked = history.to_langchain(request.messages, endpoint, with_tools=bool(request.tools))
        model = with_tools(with_cap(chat, request) if endpoint.given else chat, endpoint, request)
        given = parameters(endpoint, request, stream=stream)
        # The run's callbacks are inherited. The tag keeps the call out of the graph's stream of
        # messages, where customers would see reasoning, usage and side calls.
        config = {"tags": ["nostream"], "metadata": {"purpose": request.purpose}}
        # Our own HTTP clients time silence themselves, and hear keep-alive lines that we do not.
        silence = self.chats.settings.timeout if endpoint.given else None
        async with asyncio.timeout(silence) as timer:
            if not stream:
                return draft.add(await model.ainvoke(asked, config, **given))
            try:
                async with aclosing(model.astream(asked, config, **given)) as chunks:
                    async for chunk in chunks:
                        timer.reschedule(silence and asyncio.get_running_loop().time() + silence)
                        draft.add(chunk)
            except ValueError as error:
                if "No generation chunks" in str(error):
                    raise Fault("cut") from None
                raise


def _note_usage(attempt: Attempt, draft: Draft) -> None:
    """A reply that has begun is billed, at our own count if the provider gave none."""
    if draft.pieces:
        reply = draft.merged()
        reported = usage_of(reply)
        attempt.usage, attempt.estimated = reported, draft.is_cut or not reported
        if attempt.estimated:
            # A stream may have gone on unseen, and may have reported only how it began.
            unseen = attempt.entry["output_tokens"] if draft.is_cut else 0
            output = max(meter.estimate_output(reply), unseen, (reported or Usage()).output_tokens)
            attempt.usage = (reported or attempt.estimate())._replace(output_tokens=output)
        attempt.service_tier = service_tier_of(reply) or attempt.service_tier


async def _embed(chat: Any, attempt: Attempt) -> Completion:
    """Through the chat model's SDK client, since LangChain's embeddings drop the usage."""
    endpoint, request = attempt.endpoint, attempt.request
    if endpoint.api == "anthropic":
        raise Fault("missing", "Anthropic has no embeddings")
    answer = await chat.root_async_client.embeddings.create(
        model=endpoint.deployment or endpoint.model,
        input=request.texts,
        encoding_format="float",
        extra_body=request.options,
    )
    if isinstance(answer, str):
        raise Fault("garbled")
    reported = answer.usage and read_usage(answer.usage.model_dump(warnings=False))
    attempt.usage, attempt.estimated = reported or attempt.estimate(), not reported
    rows = sorted(answer.data or (), key=lambda row: row.index or 0)
    if len(rows) != len(request.texts):
        raise Fault("empty")
    return Completion({"vectors": [row.embedding for row in rows]}, endpoint.model)
