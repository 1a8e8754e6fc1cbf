"""Telling the operator about spending: once for each topic, however many processes notice."""

import logging

import sqlalchemy as sa

from frugal import notifications
from frugal.settings import Settings
from frugal.storage.database import add_once, declare, text_key

log = logging.getLogger(__name__)

raised = declare("frugal_alerts", *text_key("shop", "topic"))


def raise_once(
    connection: sa.Connection, settings: Settings, shop: str, kind: str, topic: str, text: str
) -> None:
    if add_once(connection, raised, {"shop": shop, "topic": f"{kind} {topic}"}):
        text = f"Shop {shop}: {text}."
        log.warning(text)
        notifications.queue(connection, settings, shop, kind, text)
