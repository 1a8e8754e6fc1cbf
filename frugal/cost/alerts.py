"""Telling the operator about spending: once for each topic, however many processes notice."""

import logging
from collections.abc import Iterator

import sqlalchemy as sa

from frugal import notifications
from frugal.cost import ledger
from frugal.cost.meter import PICO
from frugal.settings import Settings
from frugal.settings.models import Budget
from frugal.storage.database import metadata, upsert

log = logging.getLogger(__name__)

raised = sa.Table(
    "frugal_alerts",
    metadata,
    sa.Column("shop", sa.Text, primary_key=True),
    sa.Column("topic", sa.Text, primary_key=True),
)


def is_first(connection: sa.Connection, shop: str, topic: str) -> bool:
    claim = upsert(connection, raised).on_conflict_do_nothing().returning(raised.c.topic)
    return connection.scalar(claim, {"shop": shop, "topic": topic}) is not None


def spike(
    connection: sa.Connection, budget: Budget, shop: str, at: float, added: int
) -> Iterator[str]:
    """Checked only when `added` takes the hour past a whole dollar, so cents raise no alarm."""
    now = ledger.hour_of(at, budget)
    in_hour = ledger.spent(connection, shop, now).picodollars
    if in_hour // PICO == (in_hour - added) // PICO:
        return
    before = (ledger.hour_of(at - ago * 3600, budget) for ago in range(1, 25))
    usual = max(ledger.spent(connection, shop, hour).picodollars for hour in before)
    if in_hour > usual * budget.spike and is_first(connection, shop, f"spike {now}"):
        was = f"${usual / PICO:.2f} in the dearest of the 24 before"
        yield f"${in_hour / PICO:.2f} spent this hour, against {was}"


def send(connection: sa.Connection, settings: Settings, shop: str, kind: str, text: str) -> None:
    text = f"Shop {shop}: {text}."
    log.warning(text)
    notifications.queue(connection, settings, shop, kind, text)
