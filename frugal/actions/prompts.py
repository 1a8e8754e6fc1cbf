"""The question "shall I go ahead?". A yes holds only for the last prompt that the customer saw.

A turn has at most one prompt, which lists all that is proposed and has the turn's id.
"""

import time
from typing import Literal

import sqlalchemy as sa

from frugal.actions import actions
from frugal.actions.actions import Action
from frugal.errors import ToolError
from frugal.session import Session

CONFIRM_WITHIN_SECONDS = 3600
REPLIES_SEARCHED = 50

# current: it is the last thing that the customer was told.
# unclear: they may not have seen it, or may be answering something that was said since.
# unsent: the run died before it was stored, or it is on a branch that was abandoned.
Standing = Literal["current", "unclear", "unsent", "expired"]


def propose(connection: sa.Connection, session: Session, planned: Action) -> list[Action]:
    """Store a planned action for this turn's prompt, which replaces any earlier prompt. Gives the
    actions that are dropped with it, other than the same request."""
    earlier, unfinished = [], ("proposed", *actions.NOT_BEGUN, "running")
    for other in actions.of_customer(connection, session, unfinished):
        is_repeat = other["id"] != planned["id"] and actions.are_one_request(planned, other)
        if is_repeat and other["status"] != "proposed":
            raise ToolError(f"Not proposed. This is under way already: {other['text']}")
        if is_repeat and other["prompt"] == planned["prompt"]:
            raise ToolError(f"Not proposed. It repeats or conflicts with this: {other['text']}")
        is_here = (other["status"], other["thread"]) == ("proposed", session.thread)
        if is_here and other["prompt"] != planned["prompt"]:
            actions.move(connection, other, "dropped", "code", detail="a later prompt replaced it")
            earlier += [] if other["arguments"] == planned["arguments"] else [other]
    actions.add(connection, session, planned, "proposed")
    return earlier


def ask(connection: sa.Connection, session: Session, prompt: str) -> str:
    """The text of a prompt for all that is proposed in the thread, which is then tied to it."""
    proposed = actions.find(connection, ("proposed",), **session.place)
    for action in proposed:
        if action["prompt"] != prompt:
            actions.move(connection, action, "proposed", "code", prompt=prompt)
    listed = "\n".join(f"{'• ' * (len(proposed) > 1)}{each['text']}" for each in proposed)
    return session.say("confirm", action=listed) if proposed else ""


def close(connection: sa.Connection, session: Session, proposed: list[Action], status: str) -> None:
    """Store the customer's answer: "confirmed" or "dropped"."""
    for action in proposed:
        actor = f"customer:{action['customer']}"
        actions.move(connection, action, status, actor, heard_at=session.conversation.length)


def standing(session: Session, action: Action, shown: int) -> Standing:
    """Whether a yes could mean this prompt. The customer has been sent `shown` messages."""
    if time.time() - action["created"] >= CONFIRM_WITHIN_SECONDS:
        return "expired"
    prompt, replies = action["prompt"], session.conversation.latest("reply", REPLIES_SEARCHED)
    # An apology for a failure asks nothing, so a yes cannot be meant for it.
    said = [(at, reply["meta"]) for at, reply in replies if not reply["meta"].get("failed")]
    for later, (position, meta) in enumerate(said):
        # An earlier release did not note the prompt's id.
        if meta["id"] == prompt or (prompt is None and meta.get("confirm")):
            return "current" if prompt and not later and position < shown else "unclear"
    return "unsent"
