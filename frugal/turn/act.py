"""Carry out the thread's approved actions, each at most once. The agent then goes on, unless code
could word every outcome and nothing else was asked."""

import asyncio

from frugal.actions import actions, approvals, notices, running
from frugal.graph.state import State, Update
from frugal.kit import Kit
from frugal.session import Session
from frugal.turn.run import Run


async def act(state: State, session: Session, kit: Kit, run: Run) -> Update:
    turn, conversation, statuses = state["turn"], session.conversation, ("approved", "running")
    left = turn["for_agent"]
    for action in await conversation.commit_with(actions.find, statuses, **session.place):
        # The customer's Stop must not cut a payment off from its record.
        attempt = running.carry_out(kit, approvals.session_of(kit, action), action)
        if (outcome := await asyncio.shield(attempt)) and not outcome.is_told:
            status = outcome.action["status"]
            run.untold.append(notices.notice(session, outcome.action, status))
            left = (left or "outcome") if status == "done" else "question"
    await conversation.catch_up()
    if turn["reply"] or turn["with_staff"]:
        left = None
    elif left and conversation.since(0)[-1]["role"] == "assistant":
        session.record("go_on", {}, "The customer has read the above. Answer only the rest.")
    return {"turn": {"for_agent": left}}


def after_act(state: State) -> str:
    return "results" if state["turn"]["for_agent"] else "answered"
