"""Check the input, put it in the transcript, and begin a turn."""

import logging
from itertools import takewhile
from typing import Any

import sqlalchemy as sa
from langchain_core.messages import AnyMessage, RemoveMessage
from langgraph.graph.message import REMOVE_ALL_MESSAGES

from frugal.conversations import threads
from frugal.errors import FrugalError
from frugal.graph.state import RECENT_MESSAGES, Route, State, Update, new_turn
from frugal.messages import Message, text_of
from frugal.session import Session
from frugal.storage import transcript
from frugal.text import encodable
from frugal.turn.run import Run

log = logging.getLogger(__name__)


async def receive(state: State, session: Session, run: Run) -> Update:
    try:
        return await session.db.run(_take_in, state, run)
    except FrugalError as refusal:
        if _is_developer(run):  # `invoke` returns with no reply, and would not say why
            log.warning("The input was refused. %s", refusal)
        before = [RemoveMessage(REMOVE_ALL_MESSAGES), *state["messages"][: _known(state, run)]]
        return {"messages": before, "turn": new_turn(error=str(refusal)), "report": {}}


def after_receive(state: State) -> str:
    return "refused" if state["turn"]["error"] else "accepted"


def _take_in(connection: sa.Connection, state: State, run: Run) -> Update:
    """Load the conversation and store the new messages, in one transaction."""
    session, conversation = run.session, run.session.conversation
    run.load(connection, state)
    new = [_checked(each, state, run) for each in state["messages"][_known(state, run) :]]
    if not conversation.row:
        created = threads.create(connection, session.who, session.thread, session.domain)
        conversation.load(connection, created)
    thread = conversation.row
    if new and thread["customer"] != session.who.customer:  # staff cannot speak as the customer
        raise threads.another_customers(session.thread)

    # A client that retries sends messages again, so skip those up to the last that was stored.
    ids = [message["meta"]["id"] for message in new]
    unstored = new[ids.index(thread["last_input"]) + 1 :] if thread["last_input"] in ids else new
    if unstored:
        conversation.append(connection, unstored)
        asked = list(takewhile(lambda message: message["role"] == "user", reversed(new)))[::-1]
    elif session.who.role == "staff" and not new:
        asked = []
    else:  # this is a retry, or staff have handed the thread back
        asked = transcript.unanswered(connection, **session.place)
    turn = new_turn(
        question="\n".join(map(text_of, asked)),
        start=max(thread["length"], conversation.length - len(asked)),
        with_staff=thread["handed_off"],
    )
    last_shown = state["messages"][-1].id if state["messages"] else None
    memory: dict[str, Any] = {"language": session.language, "last_shown": last_shown}
    if thread["length"] and not state["memory"]["last_shown"] and not run.follows_forks:
        memory["shown"] = thread["length"]  # the checkpoint is lost, but not the transcript
        if thread["has_actions"] and not run.is_stateless:
            # Its last reply may be a prompt that never arrived, so that is shown again.
            memory["shown"] = min((at for at, _ in conversation.latest("reply")), default=0)
    route = Route(tier="none", reason="not routed yet", model=None)
    return {"turn": turn, "memory": memory, "route": route} | _without_older(state, run, len(new))


def _without_older(state: State, run: Run, arrived: int) -> Update:
    """Each node's checkpoint holds a copy of `messages`, so the older ones leave it."""
    if run.is_served or run.is_stateless:
        return {}
    kept = run.session.settings.messages_kept
    older = state["messages"][-RECENT_MESSAGES : -max(kept - 1, arrived)]
    return {"messages": [RemoveMessage(str(each.id)) for each in older]} if older else {}


def _is_developer(run: Run) -> bool:
    """Whether the run comes from your own code or from Studio, which may also send replies."""
    return run.follows_forks or run.is_stateless


def _known(state: State, run: Run) -> int:
    """How many of the state's messages are in the transcript already."""
    numbered = list(enumerate(state["messages"], 1))
    if run.is_stateless and run.session.conversation.row:
        # The caller may send the whole conversation again.
        return max((at for at, each in numbered if each.type == "ai"), default=0)
    stored = {state["memory"]["last_shown"]}
    if run.follows_forks and "branch" in state:  # an edit may have removed that one
        stored.update(state["branch"]["checksums"])
    return max((at for at, each in numbered if each.id in stored), default=0)


def _checked(message: AnyMessage, state: State, run: Run) -> Message:
    """The message as it is stored. It also sets the session's language."""
    session = run.session
    if message.type == "ai" and _is_developer(run):
        return transcript.reply(message.text, id=message.id)
    if message.type != "human":
        raise FrugalError(f"Input takes the customer's messages only, not {message.type!r} ones.")
    # Only words are passed on: one block that a provider refuses would spoil the thread for good.
    text = text_of({"content": message.content}, "[attachment]")
    limit = session.settings.max_message_chars
    extras, earlier = message.additional_kwargs, []
    if not state["memory"]["language"]:  # a new thread, or one that has lost its checkpoint
        session.language = extras.get("language") or session.language
        earlier = [text_of(each) for _, each in reversed(session.conversation.latest("user", 3))]
    # A button's words are in the browser's language, which need not be the conversation's.
    for each in earlier if extras.get("answer") else [*earlier, text]:
        session.language = session.rules.language_of(each[:limit], session.language)
    if len(text) > limit:
        languages = session.language, "en"  # the customer reads it, and so does the operator
        said = dict.fromkeys(session.rules.say("too_long", each, limit=limit) for each in languages)
        raise FrugalError(" ".join(said))
    if not text.strip():
        raise FrugalError("The message is empty.")
    text = encodable(text.replace("\0", ""))
    meta = {"id": message.id, "date": f"{session.today:%Y-%m-%d (%A)}"}
    return {"role": "user", "content": text, "meta": meta}
