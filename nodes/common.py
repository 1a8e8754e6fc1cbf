"""What the nodes share. A node is `async (state, session) -> Step`: an update, and where next."""

import uuid
from collections.abc import Sequence
from typing import Any

from langgraph.types import Command

from app.core.domain import Card
from app.core.llm.errors import OverBudget
from app.core.messages import Message
from app.core.records import transcript
from app.core.session import Session
from app.core.state import Reply, Route

Step = Command[str]


def go(node: str, **update: Any) -> Step:
    return Command(goto=node, update=update)


def say(
    text: str, cards: Sequence[Card] = (), *, confirm: bool = False, aside: bool = False
) -> Reply:
    return Reply(id=uuid.uuid4().hex, text=text, cards=list(cards), confirm=confirm, aside=aside)


def apologise(session: Session, error: Exception, **turn: Any) -> Step:
    """With no model to answer, the customer gets a polite line and the operator the cause."""
    reason = "over_budget" if isinstance(error, OverBudget) else "unavailable"
    turn |= {"reply": say(session.say(reason)), "error": str(error)}
    return go("reply", turn=turn, route=Route(tier="none", reason=reason, model=None))


async def store(session: Session, messages: Sequence[Message]) -> None:
    if messages:
        await session.kit.db.run(transcript.append, new=messages, **session.place)
