"""Calls endpoints until one answers: attempts, retries and fallbacks, within the turn's time."""

import asyncio
import logging
import random
import time
from collections.abc import Mapping
from contextlib import aclosing
from dataclasses import dataclass, replace
from typing import Any

import orjson
from langchain_core.messages import AIMessage

from frugal import history
from frugal.cost.usage import read_usage
from frugal.errors import FrugalError
from frugal.models import convert
from frugal.models.billing import Bill
from frugal.models.chats import Chats
from frugal.models.endpoints import Endpoint
from frugal.models.errors import ABOUT_THE_REQUEST, RETRIED, BadOutput, Fault, ModelError, fault_of
from frugal.models.reply import Completion, Draft
from frugal.models.request import Json, Request, bound, mend, parameters
from frugal.settings import Settings
from frugal.storage.database import Database

log = logging.getLogger(__name__)

REST_SECONDS = 30  # how long an endpoint that failed is tried last
LEAST_FAIR_SECONDS = 0.1  # one that had less of the turn's time left is not to blame
PATIENCE_SECONDS = 5  # a longer Retry-After sends the call to the fallback, if there is one
MOST_MENDS = 4


@dataclass
class Caller:
    settings: Settings
    db: Database
    chats: Chats

    async def first_answer(self, options: Mapping[Endpoint, Json], request: Request) -> Completion:
        """`options` has the endpoints in order, each with what is added to its requests."""
        deadline, now = request.payer.started + self.settings.models.turn_seconds, time.time()
        queue = sorted(options, key=lambda e: (e.resting_until > now, e.model != request.prefer))
        faults: dict[Endpoint, Fault] = {}
        for place, endpoint in enumerate(queue):
            await self.chats.open(endpoint)
            # Each gets a share of the time, so that one that hangs leaves some for its fallback.
            left, now = len(queue) - place, time.time()
            until = now + (deadline - now) / min(left, 2)
            try:
                own = replace(request, options=options[endpoint])
                reply = await self._keep_trying(endpoint, own, until, is_last=left == 1)
            except Fault as fault:
                faults[endpoint] = fault
                if fault.kind not in ABOUT_THE_REQUEST and until - now > LEAST_FAIR_SECONDS:
                    endpoint.resting_until = time.time() + max(REST_SECONDS, min(fault.wait, 600))
                if left > 1:
                    log.warning("%s Trying a fallback.", endpoint.explain(Fault(fault.kind)))
            else:
                endpoint.resting_until = 0
                return reply
        bad_output = all(fault.kind in ("empty", "capped") for fault in faults.values())
        causes = " ".join(endpoint.explain(fault) for endpoint, fault in faults.items())
        raise (BadOutput if bad_output else ModelError)(causes)

    async def _keep_trying(
        self, endpoint: Endpoint, request: Request, until: float, *, is_last: bool
    ) -> Completion:
        settings, retries, mends = self.settings.models, 0, 0
        while time.time() < until:
            chat, traits = await self.chats.open(endpoint), dict(endpoint.traits)
            try:
                return await self._attempt(chat, endpoint, request, until)
            except Fault as fault:
                if fault.kind == "overflow" and request.shrink:
                    request = replace(request, messages=request.shrink(), shrink=None)
                    continue
                # Another call may have met the same refusal and mended it first.
                was_mended = fault.kind in ("rejected", "missing") and traits != endpoint.traits
                if mends < MOST_MENDS and (was_mended or mend(endpoint, request, fault)):
                    mends += 1
                    continue
                if fault.kind == "capped":
                    request = replace(request, max_tokens=max(request.max_tokens * 2, 1000))
                backoff = settings.backoff * 2**retries * random.uniform(0.5, 1)
                wait = max(0, fault.wait) + backoff
                if (
                    fault.kind not in RETRIED
                    or retries == settings.retries
                    or time.time() + wait >= until
                    or (fault.wait > PATIENCE_SECONDS and not is_last)
                ):
                    raise
                retries += 1
                await asyncio.sleep(wait)
        raise Fault("timeout")

    async def _attempt(
        self, chat: Any, endpoint: Endpoint, request: Request, until: float
    ) -> Completion:
        """Raises Fault, or OverBudget."""
        mistral = endpoint.traits.get("mistral", False)
        tidy = history.tidy(request.messages, endpoint.name, mistral=mistral)
        request = replace(request, messages=tidy)
        bill = Bill(self.settings, self.db, endpoint, request)
        await bill.enter(until)
        draft, outcome, cause = Draft(endpoint, request), "abandoned", None
        try:
            async with asyncio.timeout(until - time.time()):
                completion = await (self._embed if request.embeds else self._chat)(chat, draft)
            outcome = "ok"
            return completion
        except FrugalError:
            raise
        except Exception as error:
            fault = fault_of(error, endpoint.key, endpoint.traits)
            outcome, cause = fault.kind, endpoint.explain(fault)
            draft.was_accepted = fault.was_accepted
            draft.void()
            raise fault from None
        finally:
            await bill.settle(outcome, draft, cause)

    async def _chat(self, chat: Any, draft: Draft) -> Completion:
        endpoint, request = draft.endpoint, draft.request
        asked, checksum = convert.for_endpoint(request.messages, request.tools, endpoint)
        model, given = bound(chat, endpoint, request), parameters(endpoint, request)
        # The run's callbacks are inherited. The tag keeps the call out of the graph's stream of
        # messages, where customers would see reasoning, usage and side calls.
        config = {"tags": ["nostream"], "metadata": {"purpose": request.purpose}}
        # Our own HTTP clients time silence themselves, and hear keep-alive lines that we do not.
        silence = self.settings.models.timeout if endpoint.given else None
        async with asyncio.timeout(silence) as timer:
            if request.on_text is None:
                draft.add(await model.ainvoke(asked, config, **given))
            else:
                async with aclosing(model.astream(asked, config, **given)) as chunks:
                    async for chunk in chunks:
                        timer.reschedule(silence and asyncio.get_running_loop().time() + silence)
                        draft.add(chunk)
        return draft.finished(checksum)

    async def _embed(self, chat: Any, draft: Draft) -> Completion:
        """Through the chat model's SDK client, since LangChain's embeddings drop the usage."""
        endpoint, texts = draft.endpoint, [each["content"] for each in draft.request.messages]
        if endpoint.api == "anthropic":
            raise Fault("missing", "Anthropic has no embeddings")
        body = {"model": endpoint.deployment or endpoint.model, "input": texts}
        body |= {"encoding_format": "float"} | draft.request.options
        text = await chat.root_async_client.post("/embeddings", body=body, cast_to=bytes)
        if not text.lstrip().startswith(b"{"):
            raise Fault("garbled")
        answer = orjson.loads(text)
        usage = read_usage(answer.get("usage") or {})
        draft.add(AIMessage("", usage_metadata=usage and usage.for_langchain()))
        rows = sorted(answer.get("data") or (), key=lambda row: row.get("index") or 0)
        if len(rows) != len(texts):
            raise Fault("empty")
        return Completion({"vectors": [row["embedding"] for row in rows]}, endpoint.model)
