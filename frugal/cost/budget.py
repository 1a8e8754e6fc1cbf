"""Budgets. A call is made only if the most that it could cost still fits."""

import time
from collections.abc import Iterable
from itertools import product
from typing import Any, NamedTuple

import sqlalchemy as sa

from frugal.cost import alerts, ledger, refusals
from frugal.cost.ledger import Cost
from frugal.cost.meter import PICO, Meter, Payer, total
from frugal.cost.prices import tariff
from frugal.errors import FrugalError
from frugal.settings import Settings
from frugal.settings.models import Budget

_LOCK = sa.text("SELECT pg_advisory_xact_lock(4, hashtext(:shop))")


class Gauge(NamedTuple):
    """One limit and what is used of it, both in tokens or both in picodollars."""

    setting: str  # such as day_usd
    period: str
    used: int
    limit: int

    @property
    def counts_tokens(self) -> bool:
        return self.setting.endswith("tokens")

    def fits(self, *costs: Cost) -> bool:
        more = sum(cost.tokens if self.counts_tokens else cost.picodollars for cost in costs)
        return self.used + more <= self.limit

    @property
    def topic(self) -> str:
        return f"{self.setting} {self.period} {self.limit}"

    def __str__(self) -> str:
        scale = 1 if self.counts_tokens else PICO
        used, limit = self.used / scale, self.limit / scale
        return f"{used:,.10g} of budget.{self.setting} = {limit:,.10g} is used"


class Blocked(NamedTuple):
    gauge: Gauge
    may_clear: bool  # only calls in flight are in the way, and calls cost less than they hold


def budget_of(settings: Settings, shop: str) -> Budget:
    return settings.shop(shop).budget or settings.budget


def require_prices(settings: Settings, models: Iterable[tuple[str, str]]) -> None:
    """A limit in dollars would silently not hold for a (provider, model) of unknown price."""
    budgets = [budget_of(settings, shop) for shop in ("", *settings.shops)]
    for budget, scope, (provider, model) in product(budgets, ("thread", "day", "month"), models):
        in_dollars_only = list(_limits(budget, scope)) == [f"{scope}_usd"]
        if in_dollars_only and not tariff(model, settings.models, provider):
            raise FrugalError(
                f"budget.{scope}_usd cannot hold, as the price of {model} is unknown. "
                f'Add [models.prices."{model}"], or set budget.{scope}_tokens too.'
            )


def standing(connection: sa.Connection, settings: Settings, shop: str) -> list[dict[str, Any]]:
    """A shop's spend today and this month, each with its limit or None, and whom that refused."""
    budget, rows = budget_of(settings, shop), []
    ledger.settle_lost(connection, shop, budget)
    unsettled = ledger.unsettled(connection, shop)
    for scope, period in _periods(budget):
        spent, limits = ledger.spent(connection, shop, period), _limits(budget, scope)
        refused_by = refusals.by_setting(connection, shop, period)
        for unit, used in zip(("usd", "tokens"), map(int.__add__, spent, unsettled), strict=True):
            limit = limits.get(f"{scope}_{unit}")
            refused = refused_by.get(f"{scope}_{unit}", refusals.Refused())
            row = {"period": scope, "unit": unit, "used": used, "limit": limit}
            if unit == "usd":
                row |= {"used": used / PICO, "limit": None if limit is None else limit / PICO}
            # Refusals start a little short of a limit, and end when it is raised.
            row["refusing"] = limit is not None and max(used, refused.highest_limit) >= limit
            rows.append(row | {"refused": refused.turns, "customers_refused": refused.customers})
    return rows


def has_lasting_limits(budget: Budget) -> bool:
    return any(_limits(budget, scope) for scope in ("thread", "day", "month"))


def is_near(connection: sa.Connection, budget: Budget, payer: Payer) -> bool:
    gauges = _thread_gauges(connection, budget, payer) + _shop_gauges(
        connection, budget, payer.shop
    )
    return any(gauge.used >= gauge.limit * budget.near for gauge in gauges)


def lock(connection: sa.Connection, budget: Budget, shop: str) -> None:
    """Hold a shop's limits still until the transaction ends. Call it before anything is settled,
    so that every transaction takes its locks in the same order."""
    if _has_shop_limits(budget):
        if connection.dialect.name == "postgresql":
            connection.execute(_LOCK, {"shop": shop})
        ledger.settle_lost(connection, shop, budget)  # a write, so it takes SQLite's lock


def check(connection: sa.Connection, budget: Budget, payer: Payer, most: Cost) -> Blocked | None:
    """What stands in the way of a call that could cost `most`. If nothing does, enter the call in
    the ledger in this same transaction, which holds the shop's `lock`."""
    # Holds are read before spend: a call that settles in between counts twice, never not at all.
    held = ledger.held(connection, payer.shop) if _has_shop_limits(budget) else Cost()
    shared = _shop_gauges(connection, budget, payer.shop)
    own = _gauges(budget, "turn", "turn", _metered(payer.meter))
    for gauge in own + _thread_gauges(connection, budget, payer) + shared:
        if not gauge.fits(most):
            return Blocked(gauge, may_clear=False)
    return next((Blocked(gauge, True) for gauge in shared if not gauge.fits(most, held)), None)


def refuse(connection: sa.Connection, settings: Settings, payer: Payer, blocked: Blocked) -> None:
    gauge, day = blocked.gauge, ledger.hour_of(time.time(), budget_of(settings, payer.shop))[:10]
    refusals.record(connection, payer, day, gauge.setting, gauge.limit)
    if not blocked.may_clear and gauge.period not in ("turn", "thread"):
        text = f"{gauge}, so model calls are being refused"
        alerts.raise_once(connection, settings, payer.shop, "limit", gauge.topic, text)


def settle(
    connection: sa.Connection,
    settings: Settings,
    entry: dict[str, Any],
    bill: dict[str, Any],
    error: str | None,
) -> None:
    """Settle a call in the ledger, and raise the alerts that are then due."""
    shop, budget = entry["shop"], budget_of(settings, entry["shop"])
    in_hour = ledger.settle(connection, entry, bill, ledger.hour_of(entry["at"], budget), error)
    # Only as the hour passes a whole dollar, so that cents raise no alarm.
    if in_hour and in_hour // PICO > (in_hour - bill["picodollars"]) // PICO:
        hours = [ledger.hour_of(entry["at"] - ago * 3600, budget) for ago in range(25)]
        usual = max(ledger.spent(connection, shop, hour).picodollars for hour in hours[1:])
        if in_hour > usual * budget.spike:
            was = f"${usual / PICO:.2f} in the dearest of the 24 before"
            text = f"${in_hour / PICO:.2f} spent this hour, against {was}"
            alerts.raise_once(connection, settings, shop, "spike", hours[0], text)
    for gauge in _shop_gauges(connection, budget, shop):
        if gauge.used >= gauge.limit * budget.near:
            text = f"{gauge}, so ordinary turns go to the cheap tier"
            alerts.raise_once(connection, settings, shop, "near", gauge.topic, text)


def _periods(budget: Budget) -> list[tuple[str, str]]:
    hour = ledger.hour_of(time.time(), budget)
    return [("day", hour[:10]), ("month", hour[:7])]


def _has_shop_limits(budget: Budget) -> bool:
    limits = budget.day_usd, budget.day_tokens, budget.month_usd, budget.month_tokens
    return limits != (None,) * 4


def _limits(budget: Budget, scope: str) -> dict[str, int]:
    """Those that are set, by name, in picodollars or tokens."""
    scales = {f"{scope}_usd": PICO, f"{scope}_tokens": 1}
    given = {name: getattr(budget, name) for name in scales}
    return {name: int(limit * scales[name]) for name, limit in given.items() if limit is not None}


def _gauges(budget: Budget, scope: str, period: str, used: Cost) -> list[Gauge]:
    return [
        Gauge(name, period, used.tokens if name.endswith("tokens") else used.picodollars, limit)
        for name, limit in _limits(budget, scope).items()
    ]


def _metered(*meters: Meter) -> Cost:
    tokens = total("input_tokens", *meters) + total("output_tokens", *meters)
    return Cost(total("picodollars", *meters), tokens)


def _thread_gauges(connection: sa.Connection, budget: Budget, payer: Payer) -> list[Gauge]:
    if not _limits(budget, "thread"):
        return []
    # The ledger also has the calls of runs that died, and of branches that a fork left.
    entered = (
        ledger.spent_in_thread(connection, payer.shop, payer.thread) if payer.thread else Cost()
    )
    used = Cost(*map(max, entered, _metered(payer.thread_before, payer.meter)))
    return _gauges(budget, "thread", "thread", used)


def _shop_gauges(connection: sa.Connection, budget: Budget, shop: str) -> list[Gauge]:
    return [
        gauge
        for scope, period in (_periods(budget) if _has_shop_limits(budget) else ())
        if _limits(budget, scope)
        for gauge in _gauges(budget, scope, period, ledger.spent(connection, shop, period))
    ]
