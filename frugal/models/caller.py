"""One attempt at one endpoint, through its LangChain chat model."""

import asyncio
import time
from contextlib import aclosing
from dataclasses import replace
from typing import Any

import orjson

from frugal import history
from frugal.cost import meter
from frugal.cost.usage import Usage, read_usage, service_tier_of, usage_of
from frugal.errors import FrugalError
from frugal.models import convert
from frugal.models.billing import Attempt, Billing
from frugal.models.endpoints import Endpoint
from frugal.models.errors import MAYBE_BILLED, Fault, fault_of
from frugal.models.reply import Completion, Draft
from frugal.models.request import Request, bound, parameters


async def call(
    chat: Any, billing: Billing, endpoint: Endpoint, request: Request, deadline: float
) -> Completion:
    """Raises Fault, or OverBudget."""
    if not request.texts:
        mistral = endpoint.traits.get("mistral", False)
        tidy = history.tidy(request.messages, endpoint.name, mistral=mistral)
        request = replace(request, messages=tidy)
    attempt = await billing.begin(endpoint, request, deadline)
    draft = Draft(endpoint, request.on_text)
    # Our own HTTP clients time silence themselves, and hear keep-alive lines that we do not.
    silence = billing.settings.models.timeout if endpoint.given else None
    try:
        async with asyncio.timeout(deadline - time.time()):
            answer = (
                _embed(chat, attempt) if request.texts else _chat(chat, request, draft, silence)
            )
            completion = await answer
        attempt.outcome = "ok"
        return completion
    except FrugalError:
        raise
    except Exception as error:
        is_rate_limit = endpoint.traits.get("quota_is_rate_limit", False)
        fault = fault_of(error, key=endpoint.key, quota_is_rate_limit=is_rate_limit)
        attempt.outcome, attempt.error = fault.kind, endpoint.explain(fault)
        attempt.usage = attempt.usage or (attempt.estimate() if fault.was_accepted else None)
        draft.void()
        raise fault from None
    finally:
        _note_usage(attempt, draft)
        await billing.end(attempt)


async def _chat(chat: Any, request: Request, draft: Draft, silence: float | None) -> Completion:
    endpoint, with_tools, checksum = draft.endpoint, bool(request.tools), None
    asked = [convert.to_langchain(m, endpoint, with_tools=with_tools) for m in request.messages]
    if endpoint.traits.get("binds_thinking"):
        asked, checksum = convert.drop_stale_thinking(asked, request.tools)
    marked_models = endpoint.traits.get("cache_control")
    if endpoint.api == "anthropic" or (marked_models and marked_models in endpoint.model):
        convert.mark_for_cache(asked, with_tools=with_tools)
    model, given = bound(chat, endpoint, request), parameters(endpoint, request)
    # The run's callbacks are inherited. The tag keeps the call out of the graph's stream of
    # messages, where customers would see reasoning, usage and side calls.
    config = {"tags": ["nostream"], "metadata": {"purpose": request.purpose}}
    try:
        async with asyncio.timeout(silence) as timer:
            if request.on_text is None:
                draft.add(await model.ainvoke(asked, config, **given))
            else:
                async with aclosing(model.astream(asked, config, **given)) as chunks:
                    async for chunk in chunks:
                        timer.reschedule(silence and asyncio.get_running_loop().time() + silence)
                        draft.add(chunk)
    except ValueError as error:
        raise Fault("cut") if "No generation chunks" in str(error) else error from None
    return draft.finished(request.messages, checksum)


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
    elif attempt.outcome in MAYBE_BILLED:
        attempt.usage = attempt.usage or attempt.estimate()


async def _embed(chat: Any, attempt: Attempt) -> Completion:
    """Through the chat model's SDK client, since LangChain's embeddings drop the usage."""
    endpoint, request = attempt.endpoint, attempt.request
    if endpoint.api == "anthropic":
        raise Fault("missing", "Anthropic has no embeddings")
    body = {"model": endpoint.deployment or endpoint.model, "input": request.texts}
    body |= {"encoding_format": "float"} | request.options
    text = await chat.root_async_client.post("/embeddings", body=body, cast_to=bytes)
    if not text.lstrip().startswith(b"{"):
        raise Fault("garbled")
    answer = orjson.loads(text)
    reported = read_usage(answer.get("usage") or {})
    attempt.usage, attempt.estimated = reported or attempt.estimate(), not reported
    rows = sorted(answer.get("data") or (), key=lambda row: row.get("index") or 0)
    if len(rows) != len(request.texts):
        raise Fault("empty")
    return Completion({"vectors": [row["embedding"] for row in rows]}, endpoint.model)
