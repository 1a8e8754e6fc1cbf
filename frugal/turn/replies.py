"""The updates with which a node answers the customer."""

import uuid
from collections.abc import Sequence
from typing import Any, cast

from frugal.actions import prompts
from frugal.domain import Card
from frugal.graph.state import Reply, Route, State, Update
from frugal.models.errors import OverBudget
from frugal.session import Session

WITH_STAFF = Route(tier="none", reason="with staff", model=None)


def say(text: str, cards: Sequence[Card] = (), **marks: Any) -> Reply:
    """`marks` are any other keys of `Reply`."""
    return cast(Reply, {"id": uuid.uuid4().hex, "text": text, "cards": list(cards), **marks})


def answer_by_code(text: str, reason: str, **turn: Any) -> Update:
    """The update of a node that answers with no model."""
    route = Route(tier="lookup", reason=reason, model=None)
    return {"turn": turn | {"reply": say(text)}, "route": route}


async def ask_to_confirm(state: State, session: Session) -> Reply:
    """The turn's prompt, for all that is proposed."""
    prompt = state["turn"]["id"]
    text = await session.conversation.commit_with(prompts.ask, session, prompt)
    return say(text, confirm=True, id=prompt)


def apologise(session: Session, error: Exception) -> Update:
    """With no model to answer, the customer gets a polite line and the operator the cause."""
    reason = "over_budget" if isinstance(error, OverBudget) else "unavailable"
    turn = {"reply": say(session.say(reason), failed=True), "error": str(error)}
    return {"turn": turn, "route": Route(tier="none", reason=reason, model=None)}
