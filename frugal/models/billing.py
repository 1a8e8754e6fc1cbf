"""The bill of one attempt: it is checked against the budgets and entered in the ledger before it
is sent, and settled whatever becomes of it."""

import asyncio
import secrets
import time
from dataclasses import dataclass
from typing import Any

import orjson
import sqlalchemy as sa

from frugal.cost import budget, ledger, meter, prices, requests
from frugal.cost.errors import OverBudget
from frugal.cost.ledger import Cost
from frugal.cost.usage import Usage
from frugal.models.endpoints import Endpoint
from frugal.models.learned import LearnedCaches
from frugal.models.request import Request, output_cap
from frugal.settings import Settings
from frugal.storage.database import Database

UNSEEN_OUTPUT = 400  # tokens assumed of a reply that never arrived
# So long after its deadline, a call that is not settled is taken for lost. Its turn may run slow
# tools before it settles the call.
GRACE_SECONDS = 120


@dataclass
class Attempt:
    endpoint: Endpoint
    request: Request
    entry: dict[str, Any]  # its row in the ledger
    outcome: str = "abandoned"  # or "ok", or the kind of its fault
    error: str | None = None
    usage: Usage | None = None  # None if it was not billed
    estimated: bool = True
    service_tier: str = ""

    def estimate(self) -> Usage:
        """Our own count, where the provider gave none. It is slow on a long request."""
        request = self.request
        asked = [*request.messages, *({"role": "user", "content": t} for t in request.texts)]
        return Usage(meter.estimate_input(asked, request.tools), 0, 0, self.entry["output_tokens"])


class Billing:
    def __init__(self, settings: Settings, db: Database) -> None:
        self.settings, self.db = settings, db
        self.caches = LearnedCaches(settings.context, db)

    async def begin(self, endpoint: Endpoint, request: Request, deadline: float) -> Attempt:
        """Raises OverBudget if the most that the call could cost does not fit."""
        await self.caches.load()
        attempt, payer, pause = self._plan(endpoint, request, deadline), request.payer, 0.02
        while blocked := await self._try_to_enter(attempt):
            if not blocked.may_clear or time.time() + pause >= deadline:
                await self.db.run(budget.refuse, self.settings, payer, blocked)
                cure = "and the next call could pass it. Raise that budget."
                raise OverBudget(f"Shop {payer.shop}: {blocked.gauge}, {cure}")
            await asyncio.sleep(pause)
            pause = min(pause * 2, 1)
        return attempt

    async def end(self, attempt: Attempt) -> None:
        endpoint, request, payer = attempt.endpoint, attempt.request, attempt.request.payer
        entry, bill = attempt.entry, dict[str, Any](ledger.NOT_BILLED)
        has_learned = False
        if usage := attempt.usage:
            has_learned = not attempt.estimated and self.caches.see(endpoint, request, usage)
            price = self._price(endpoint, usage, attempt.service_tier)
            line = meter.line_of(usage, price, estimated=attempt.estimated)
            payer.meter = meter.add(payer.meter, {endpoint.model: {request.purpose: line}})
            bill = {name: line[name] for name in ledger.AMOUNTS}
        bill |= {
            "outcome": attempt.outcome,
            "cause": attempt.error,
            "seconds": time.time() - entry["at"],
        }
        hour = ledger.hour_of(entry["at"], budget.budget_of(self.settings, payer.shop))

        def settle(connection: sa.Connection) -> None:
            in_hour = ledger.settle(connection, entry, bill, hour)
            budget.alert(connection, self.settings, payer, bill["picodollars"], in_hour)
            if has_learned:
                self.caches.store(connection, endpoint)

        if payer.unsettled is None:
            await asyncio.shield(self.db.run(settle))
        else:
            payer.unsettled.append(settle)

    def _plan(self, endpoint: Endpoint, request: Request, deadline: float) -> Attempt:
        """With what the call is likely to cost, and the most that it could."""
        cap, tier = output_cap(endpoint, request), request.options.get("service_tier", "")
        # Chinese, English and JSON all take about four bytes a token, and more than two.
        size = len(orjson.dumps([request.messages, request.tools, request.texts]))
        likely = Usage(size // 4, output_tokens=min(cap, UNSEEN_OUTPUT))
        most = Usage(size // 2, cache_write_tokens=size // 2, output_tokens=cap)
        # A cheaper service tier may be asked for and not granted.
        price = self._price(endpoint, most, tier if tier == "priority" else "")
        entry = {
            "id": secrets.token_hex(6),
            **{name: getattr(request.payer, name) for name in ("shop", "thread", "turn", "tier")},
            "provider": endpoint.provider,
            "model": endpoint.model,
            "purpose": request.purpose,
            "outcome": "unfinished",
            "seconds": 0,
            **meter.line_of(likely, price, estimated=True),
            "held_picodollars": price.picodollars(most) if price else 0,
            "held_tokens": most.input_tokens + cap,
            "held_until": deadline + GRACE_SECONDS,
        }
        return Attempt(endpoint, request, entry, service_tier=tier)

    async def _try_to_enter(self, attempt: Attempt) -> budget.Blocked | None:
        entry, request, payer = attempt.entry, attempt.request, attempt.request.payer
        limits, earlier = budget.budget_of(self.settings, payer.shop), list(payer.unsettled or ())

        def enter(connection: sa.Connection) -> budget.Blocked | None:
            budget.lock(connection, limits, payer.shop)
            for settle in earlier:  # first, so that the turn's own holds are not in its way
                settle(connection)
            most = Cost(entry["held_picodollars"], entry["held_tokens"])
            if blocked := budget.check(connection, limits, payer, most):
                return blocked
            entry["at"], sent = time.time(), {}
            if request.keep and request.messages:
                sent = requests.columns_for(connection, entry, request.messages, request.tools)
            ledger.record(connection, entry | sent, ledger.hour_of(entry["at"], limits))
            return None

        entering = asyncio.ensure_future(self.db.run(enter))
        try:
            blocked = await asyncio.shield(entering)
        except asyncio.CancelledError:  # the transaction goes on, but nothing will be sent
            if not await entering:
                await self.end(attempt)
            raise
        # Only now, as a transaction may fail. Settling a call twice does no harm.
        if payer.unsettled:
            payer.unsettled[:] = [each for each in payer.unsettled if each not in earlier]
        return blocked

    def _price(self, endpoint: Endpoint, usage: Usage, service_tier: str) -> prices.Tariff | None:
        own, size = self.settings.models, usage.input_tokens
        return prices.tariff(endpoint.model, own, endpoint.provider, size, service_tier)
