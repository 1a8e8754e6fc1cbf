"""Answers about orders and products that need no model."""

from app.core.domain import Answer, Card
from app.core.session import Session


async def lookup(session: Session, text: str) -> Answer | None:
    return None


async def cards(session: Session, reply: str) -> list[Card]:
    return []
