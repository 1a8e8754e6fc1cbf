"""Close the turn: store the reply, show the customer what is new, and account for the cost."""

from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa
from langchain_core.messages import AIMessage
from langgraph.graph import END

from app.core.answers import sharing, triage
from app.core.messages import Message
from app.core.records import actions, contexts, tickets, transcript, turns
from app.core.records.savings import History
from app.core.session import Session
from app.core.state import State
from nodes.common import Step, go

SEEN_BY_CUSTOMER = "id", "tool", "text", "amount"  # of an action


async def reply(state: State, session: Session) -> Step:
    kit, turn, memory, route = session.kit, state["turn"], state["memory"], state["route"]
    waiting = []
    if turn["has_actions"]:
        for action in await kit.db.run(actions.find, actions.UNDER_WAY, **session.place):
            if action["status"] == "waiting":
                waiting.append({key: action[key] for key in SEEN_BY_CUSTOMER})
            elif not turn["acted"]:
                return go("verify")  # an earlier run was cut short

    earlier, own, report, history = await kit.db.run(_close, state, session)
    if key := turn["cache_key"]:
        shared = own if _stands_alone(state) else []
        await sharing.give(session, key, turn["question"], shared, report["usd"])

    notices, replies = _for_customer(earlier), _for_customer(own)
    shown = [*notices, *replies]
    report["notices"] = [message.content for message in notices]
    report["reply"] = "\n".join(str(message.content) for message in replies)
    report["pending"] = waiting[0] if waiting else None
    remembered = {
        "shown": memory["shown"] + len(earlier) + len(own),
        "last_shown": shown[-1].id if shown else memory["last_shown"],
        "history": history,
        "waiting": waiting,
    }
    if turn["question"] and route["reason"] != triage.SMALL_TALK_REASON:
        has_asked = route["model"] and triage.asks(kit.rules, report["reply"])
        is_strike = turn["troubled"] and not turn["hand_off"]
        remembered["asked_by"] = route["tier"] if has_asked else None
        remembered["strikes"] = memory["strikes"] + 1 if is_strike else 0
    return go("approve" if waiting else END, messages=shown, memory=remembered, report=report)


def _close(
    connection: sa.Connection, state: State, session: Session
) -> tuple[list[Message], list[Message], dict[str, Any], History]:
    """One transaction, so that a reply is never stored without its ticket and its record."""
    turn, shown = state["turn"], state["memory"]["shown"]
    if said := turn["reply"]:
        if turn["dropped"] and not said["confirm"]:
            transcript.append(
                connection, new=[transcript.reply(session.say("dropped"))], **session.place
            )
        meta = {key: value for key, value in said.items() if value and key != "text"}
        transcript.append(connection, new=[transcript.reply(said["text"], **meta)], **session.place)
    if turn["hand_off"]:
        tickets.open_ticket(connection, session, turn["hand_off"])
    if "context" in state:
        contexts.save(connection, context=state["context"], **session.place)
    unseen = transcript.read(connection, start=shown, **session.place)
    earlier, own = unseen[: turn["start"] - shown], unseen[turn["start"] - shown :]
    return earlier, own, *turns.account(connection, state, session, earlier, own)


def _stands_alone(state: State) -> bool:
    """Whether a model answered well, having seen nothing from before this turn."""
    turn, context = state["turn"], state.get("context")
    if not context or turn["error"] or turn["troubled"] or turn["hand_off"]:
        return False
    return not context["head"] and all(each["at"] >= turn["start"] for each in context["view"])


def _for_customer(messages: Sequence[Message]) -> list[AIMessage]:
    return [
        AIMessage(
            transcript.for_customer(message),
            id=message["meta"]["id"],
            additional_kwargs={
                key: each for key, each in message["meta"].items() if key not in ("id", "aside")
            },
        )
        for message in messages
        if transcript.kind_of(message) == "reply"
    ]
