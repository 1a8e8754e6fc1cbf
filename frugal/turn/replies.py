"""The updates with which a node answers the customer."""

from typing import Any

from frugal.actions import prompts
from frugal.graph.state import Route, State, Update
from frugal.messages import Message
from frugal.models.errors import OverBudget
from frugal.session import Session
from frugal.storage import transcript

WITH_STAFF = Route(tier="none", reason="with staff", model=None)


def answer_by_code(text: str, reason: str, **turn: Any) -> Update:
    """The update of a node that answers with no model."""
    route = Route(tier="lookup", reason=reason, model=None)
    return {"turn": turn | {"reply": transcript.reply(text)}, "route": route}


async def ask_to_confirm(state: State, session: Session) -> Message:
    """The turn's prompt, for all that is proposed."""
    prompt = state["turn"]["id"]
    text = await session.conversation.commit_with(prompts.ask, session, prompt)
    return transcript.reply(text, confirm=True, id=prompt)


def apologise(session: Session, error: Exception) -> Update:
    """With no model to answer, the customer gets a polite line and the operator the cause."""
    reason = "over_budget" if isinstance(error, OverBudget) else "unavailable"
    turn = {"reply": transcript.reply(session.say(reason), failed=True), "error": str(error)}
    return {"turn": turn, "route": Route(tier="none", reason=reason, model=None)}
