"""Pause for staff. A customer's next message discards the interrupt, but the approval is kept in
the database, so the graph answers the message and then pauses here again."""

from typing import Any

from langgraph.types import interrupt

from frugal.actions import actions, approvals
from frugal.graph.state import State, Update, new_turn
from frugal.kit import Kit
from frugal.session import Session
from frugal.turn.replies import WITH_STAFF

REQUEST = "Request"
DECISIONS = ["approve", "reject"]


async def approve(state: State, session: Session, kit: Kit) -> Update:
    waiting = state["memory"]["waiting"]
    # The shape is Agent Chat UI's. A customer can see it, so it holds no tool and no verdict.
    requests = [
        {"name": REQUEST, "args": {"id": each["id"]}, "description": each["text"]}
        for each in waiting
    ]
    configs = [{"action_name": REQUEST, "allowed_decisions": DECISIONS} for _ in waiting]
    resumed = interrupt({"action_requests": requests, "review_configs": configs})
    if isinstance(resumed, dict) and resumed.get("messages"):
        return {"messages": resumed["messages"]}  # how some clients send the customer's next one
    if session.who.role != "staff":
        return {}

    for asked, decision in zip(waiting, _decisions(resumed), strict=False):
        for action in await kit.db.run(actions.find, id=asked["id"], **session.place):
            if decision in DECISIONS:
                await approvals.settle(kit, action, session.who.name, decision == "approve")
    await session.conversation.catch_up()
    turn = new_turn(start=state["memory"]["shown"])
    return {"turn": turn, "route": WITH_STAFF}


def after_approve(state: State) -> str:
    if state["messages"][-1].id != state["memory"]["last_shown"]:
        return "message"
    return "waiting" if state["turn"].get("closed", True) else "decided"


def _decisions(resumed: Any) -> list[Any]:
    given = resumed.get("decisions") if isinstance(resumed, dict) else None
    return [isinstance(each, dict) and each.get("type") for each in given or ()]
