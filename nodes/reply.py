"""Close the turn: store the reply, show the customer what is new, and account for the cost."""

from typing import Any

import sqlalchemy as sa
from langchain_core.messages import AIMessage
from langgraph.graph import END

from app.core import actions, sharing, tickets, transcript, triage, turns
from app.core.messages import Message
from app.core.session import Session
from app.core.state import State
from nodes.common import Step, go


async def reply(state: State, session: Session) -> Step:
    kit, turn, memory, route = session.kit, state["turn"], state["memory"], state["route"]
    under_way = []
    if turn["has_actions"]:
        under_way = await kit.db.run(actions.find, actions.UNDER_WAY, **session.place)
        if not turn["acted"] and any(action["status"] != "waiting" for action in under_way):
            return go("verify")  # an earlier run was cut short

    unseen, report, history = await kit.db.run(_close, state, session)
    this_turn = unseen[max(0, turn["start"] - memory["shown"]) :]
    if key := turn["cache_key"]:
        is_sound = route["model"] and not (turn["error"] or turn["troubled"] or turn["hand_off"])
        await sharing.give(
            session, key, turn["question"], this_turn if is_sound else [], report["usd"]
        )

    shown = [_shown(message) for message in unseen if transcript.kind_of(message) == "reply"]
    own = sum(transcript.kind_of(message) == "reply" for message in this_turn)
    texts = [message.text for message in shown]
    waiting = [
        {key: action[key] for key in ("id", "tool", "text", "amount")}
        for action in under_way
        if action["status"] == "waiting"
    ]
    report |= {
        "reply": "\n".join(texts[len(texts) - own :]),
        "notices": texts[: len(texts) - own],
        "pending": waiting[0] if waiting else None,
    }
    remembered = {
        "shown": memory["shown"] + len(unseen),
        "last_shown": shown[-1].id if shown else memory["last_shown"],
        "history": history,
        "waiting": waiting,
    }
    if turn["question"]:
        remembered["asked_by"] = (
            route["tier"] if route["model"] and triage.asks(kit.rules, report["reply"]) else None
        )
        remembered["strikes"] = (
            memory["strikes"] + 1 if turn["troubled"] and not turn["hand_off"] else 0
        )
    return go("approve" if waiting else END, messages=shown, memory=remembered, report=report)


def _close(
    connection: sa.Connection, state: State, session: Session
) -> tuple[list[Message], dict[str, Any], Any]:
    """One transaction, so that a reply is never stored without its ticket and its record."""
    turn = state["turn"]
    if said := turn["reply"]:
        meta = {key: value for key, value in said.items() if value and key != "text"}
        transcript.append(connection, new=[transcript.reply(said["text"], **meta)], **session.place)
    if turn["hand_off"]:
        tickets.open_ticket(connection, session, turn["hand_off"], state.get("context"))
    unseen = transcript.read(connection, start=state["memory"]["shown"], **session.place)
    return unseen, *turns.account(connection, state, session, unseen)


def _shown(message: Message) -> AIMessage:
    extras = {key: value for key, value in message["meta"].items() if key != "id"}
    text = transcript.for_customer(message)
    return AIMessage(text, id=message["meta"]["id"], additional_kwargs=extras)
