"""The nodes that follow a customer's yes: a second model checks the action, code carries it out,
and the graph pauses while it waits for staff."""

import asyncio

from langgraph.types import interrupt

from frugal.actions import actions, approvals, gate, notices, running, verifier
from frugal.graph.state import State, Update, new_turn
from frugal.kit import Kit
from frugal.session import Session
from frugal.turn.replies import WITH_STAFF
from frugal.turn.run import Run

REQUEST = "Request"
DECISIONS = ["approve", "reject"]


async def verify(session: Session, kit: Kit) -> Update:
    """Ask a second model about each confirmed action, and decide which of them need staff."""
    commit = session.conversation.commit_with
    confirmed = await commit(actions.find, ("confirmed",), **session.place)
    opinions = (verifier.second_opinion(kit, session, each) for each in confirmed)
    verdicts = await asyncio.gather(*opinions)
    for action, verdict in zip(confirmed, verdicts, strict=True):
        action["verdict"] = verdict and verdict.model_dump(exclude={"complete"})
        await gate.decide(session, kit.tools.get(action["tool"]), action)
    is_complete = all(verdict.complete for verdict in verdicts if verdict)
    return {} if is_complete else {"turn": {"for_agent": "question"}}


async def act(state: State, session: Session, kit: Kit, run: Run) -> Update:
    """Carry out the thread's approved actions, each at most once. The agent then goes on, unless
    code could word every outcome and nothing else was asked."""
    turn, conversation, statuses = state["turn"], session.conversation, ("approved", "running")
    for_agent = turn["for_agent"]
    for action in await conversation.commit_with(actions.find, statuses, **session.place):
        # Shielded, so that a payment is recorded even if the customer presses Stop.
        attempt = running.carry_out(kit, approvals.session_of(kit, action), action)
        if (outcome := await asyncio.shield(attempt)) and not outcome.is_told:
            status = outcome.action["status"]
            run.untold.append(notices.notice(session, outcome.action, status))
            # The cheap model may report a success or a refusal, but not an unknown outcome.
            is_plain = status == "done" or (status == "failed" and not outcome.action["sent"])
            for_agent = (for_agent or "outcome") if is_plain else "question"
    await conversation.catch_up()
    if turn["reply"] or turn["with_staff"]:
        for_agent = None
    elif for_agent and conversation.since(0)[-1]["role"] == "assistant":
        # A request must not end with a reply, such as the notice that code has just added.
        session.record("go_on", {}, "The customer has read the above. Answer only the rest.")
    return {"turn": {"for_agent": for_agent}}


def after_act(state: State) -> str:
    return "results" if state["turn"]["for_agent"] else "answered"


async def approve(state: State, session: Session, kit: Kit) -> Update:
    """Pause for staff. A customer's next message discards the interrupt, but the action still waits
    in the database, so the graph answers the message and then pauses here again."""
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

    decisions = resumed.get("decisions") if isinstance(resumed, dict) else None
    for asked, decision in zip(waiting, decisions or (), strict=False):
        if isinstance(decision, dict) and (kind := decision.get("type")) in DECISIONS:
            for action in await kit.db.run(actions.find, id=asked["id"], **session.place):
                await approvals.settle(kit, action, session.who.name, kind == "approve")
    await session.conversation.catch_up()
    return {"turn": new_turn(start=state["memory"]["shown"]), "route": WITH_STAFF}


def after_approve(state: State) -> str:
    if state["messages"][-1].id != state["memory"]["last_shown"]:
        return "message"
    return "waiting" if state["turn"].get("closed", True) else "decided"
