"""Retries and fallbacks, within the turn's deadline."""

import asyncio
import logging
import random
import time
from collections.abc import Mapping
from dataclasses import dataclass, replace

from frugal.models.billing import Billing
from frugal.models.caller import call
from frugal.models.chats import Chats
from frugal.models.endpoints import Endpoint
from frugal.models.errors import ABOUT_THE_REQUEST, RETRIED, BadOutput, Fault, ModelError
from frugal.models.reply import Completion
from frugal.models.request import Json, Request, mend

log = logging.getLogger(__name__)

REST_SECONDS = 30  # how long an endpoint that failed is tried last
LEAST_FAIR_SECONDS = 0.1  # one that had less of the turn's time left is not to blame
PATIENCE_SECONDS = 5  # a longer Retry-After sends the call to the fallback, if there is one
MOST_MENDS = 4


@dataclass
class Retries:
    chats: Chats
    billing: Billing

    async def first_answer(
        self, options: Mapping[Endpoint, Json], request: Request, prefer: str | None = None
    ) -> Completion:
        """`options` has the endpoints in order, each with what is added to its requests."""
        deadline, now = request.payer.started + self.chats.settings.turn_seconds, time.time()
        queue = sorted(options, key=lambda e: (e.resting_until > now, e.model != prefer))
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
        settings, retries, mends = self.chats.settings, 0, 0
        while time.time() < until:
            chat, traits = await self.chats.open(endpoint), dict(endpoint.traits)
            try:
                return await call(chat, self.billing, endpoint, request, until)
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
