"""Stores the end of a turn, and gathers what the customer has not seen yet."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa
from langchain_core.messages import AIMessage

from frugal.actions import tickets
from frugal.graph.state import State
from frugal.kit import Kit
from frugal.messages import Message
from frugal.session import Session
from frugal.storage import contexts, transcript
from frugal.turn.accounting import account


class ClosedTurn(NamedTuple):
    earlier: list[Message]  # stored between the last turn and this one, such as staff's replies
    own: list[Message]
    length: int  # of the transcript
    report: dict[str, Any]
    history: Any  # the full-history estimate, to carry into the next turn


def close_turn(connection: sa.Connection, state: State, session: Session, kit: Kit) -> ClosedTurn:
    """One transaction, so that a reply is never stored without its ticket and its record."""
    turn, shown = state["turn"], state["memory"]["shown"]
    said = [transcript.reply(note) for note in turn["notes"]]
    if reply := turn["reply"]:
        meta = {key: value for key, value in reply.items() if value and key != "text"}
        said.append(transcript.reply(reply["text"], **meta))
    transcript.append(connection, new=said, **session.place)
    if turn["question"] and state["route"]["tier"] != "none":
        transcript.mark_answered(connection, **session.place)
    if turn["hand_off"]:
        tickets.open_ticket(connection, session, kit.engine(session.who.shop), turn["hand_off"])
    if "context" in state:
        contexts.save(connection, context=state["context"], **session.place)

    unseen = transcript.read(connection, start=shown, **session.place)
    kept = [each for each in enumerate(unseen, shown) if transcript.kind_of(each[1]) != "abandoned"]
    earlier = [message for at, message in kept if at < turn["start"]]
    own = [message for at, message in kept if at >= turn["start"]]
    report, history = account(connection, state, session, kit, earlier, own)
    return ClosedTurn(earlier, own, shown + len(unseen), report, history)


def for_customer(messages: Sequence[Message]) -> list[AIMessage]:
    """The replies among these messages."""
    return [_as_shown(each) for each in messages if transcript.kind_of(each) == "reply"]


def _as_shown(reply: Message) -> AIMessage:
    marks = {key: each for key, each in reply["meta"].items() if key not in ("id", "aside")}
    if "staff" in marks:
        marks["staff"] = True  # their name is for the audit trail alone
    return AIMessage(
        transcript.for_customer(reply), id=reply["meta"]["id"], additional_kwargs=marks
    )
