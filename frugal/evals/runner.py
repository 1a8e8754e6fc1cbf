"""Runs jobs that call a model: the likely cost first, then one job at a time, within a cap."""

import asyncio
import secrets
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, TypeVar

from frugal.cost.budget import budget_of
from frugal.cost.meter import PICO, Payer, total
from frugal.errors import FrugalError
from frugal.messages import Message
from frugal.models.client import Models
from frugal.models.errors import OverBudget
from frugal.rates import Rates
from frugal.settings import Settings
from frugal.settings.models import Budget
from frugal.storage.database import Database

T = TypeVar("T")
Job = tuple[str, Callable[[], Awaitable[T]]]  # with its name, for the progress line


@dataclass
class Runner:
    cap: float = 1  # dollars
    tell: Callable[[str], None] = lambda _: None
    confirm: Callable[[], object] = lambda: None  # raises if the user will not pay
    spent: float = 0  # jobs add to it
    stopped: str | None = None  # why some jobs were not run

    def capped(self, settings: Settings, shop: str) -> Settings:
        """With what is left of the cap as a thread's budget. Of the shop's own budget only the
        turn's limits stay. Alerts, and threads drawn by lot, are for real customers too."""
        kept = budget_of(settings, shop).model_dump(include={"turn_usd", "turn_tokens", "timezone"})
        left = Decimal(str(max(self.cap - self.spent, 0)))
        # With a limit in tokens too, it is `rates_of` that explains an unknown price.
        cap = Budget(**kept, thread_usd=left, thread_tokens=10**15, near=1, spike=1e12)
        shops = {shop: settings.shop(shop).model_copy(update={"budget": None, "notify": ()})}
        learning = settings.learning.model_copy(update={"leave_alone": 0})
        return settings.model_copy(update={"budget": cap, "shops": shops, "learning": learning})

    async def run(self, jobs: Sequence[Job[T]], likely_usd: float, is_stand_in: bool) -> list[T]:
        """The results of the jobs that finished. The cap, an error or Ctrl-C stops the rest."""
        self.tell(f"This will cost about ${likely_usd:.4f}, and at most ${self.cap:g}.")
        if is_stand_in:
            self.tell("The rule-based stand-in answers: this says nothing of a real model.")
        else:
            self.confirm()
        results: list[T] = []
        try:
            for name, job in jobs:
                results.append(await job())
                self.tell(f"[{len(results)}/{len(jobs)}] ${self.spent:.4f} {name}")
        except OverBudget:
            self.stopped = f"The next call could have passed the cap of ${self.cap:g}, or a budget."
        except asyncio.CancelledError:
            self.stopped = "Interrupted."
        except FrugalError as error:
            if not results:
                raise
            self.stopped = str(error)
        return results


def rates_of(models: Models) -> dict[str, Rates]:
    """Each role's prices. A cap cannot hold without them, for the fallbacks too."""
    rates = {}
    for role, chain in models.chains.items():
        for endpoint in reversed(chain.endpoints):
            if not (known := models.only(role, endpoint).rates(role)):
                raise FrugalError(
                    f'The cap needs a price: add [models.prices."{endpoint.model}"] to the '
                    "settings, with `input` and `output` in USD a million tokens (0 if it is free)."
                )
            rates[role] = known
    return rates


class Asker:
    """Model calls outside any conversation. `frugal costs` lists them under the shop `name`."""

    def __init__(
        self, settings: Settings, runner: Runner, name: str, stand_in: Callable[[], Any]
    ) -> None:
        self.runner, self._place = runner, (name, f"{name}-{secrets.token_hex(4)}")
        self._db = Database(settings.database)
        self.models = Models(runner.capped(settings, name), self._db, stand_in)
        self.rates = rates_of(self.models)

    async def ask(self, role: str, messages: list[Message], tools: Sequence[Any] = ()) -> Message:
        payer = Payer(*self._place)
        try:
            reply = await self.models.complete(
                role, messages, payer, purpose=payer.shop, tools=tools, keep=False
            )
        finally:
            self.runner.spent += total("picodollars", payer.meter) / PICO
        return reply.message

    async def run(self, jobs: Sequence[Job[T]], likely_usd: float) -> list[T]:
        try:
            return await self.runner.run(jobs, likely_usd, self.models.is_stand_in)
        finally:
            await self.models.aclose()
            self._db.close()
