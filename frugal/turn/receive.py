"""Check the input, put it in the transcript, and begin a turn."""

import logging
from itertools import takewhile
from typing import Any

from langchain_core.messages import AnyMessage, RemoveMessage
from langgraph.graph.message import REMOVE_ALL_MESSAGES

from frugal.conversations import threads
from frugal.errors import FrugalError
from frugal.graph.state import Route, State, Update, new_turn
from frugal.messages import Message, text_of
from frugal.session import Session
from frugal.storage import transcript
from frugal.text import encodable

log = logging.getLogger(__name__)


async def receive(state: State, session: Session) -> Update:
    ids, last = [message.id for message in state["messages"]], state["memory"]["last_shown"]
    known = _known(state)
    if state["is_stateless"] and await session.db.run(threads.find, **session.place) is not None:
        # The caller may send the whole conversation again, and the transcript has it already.
        replies = (at for at, each in enumerate(state["messages"], 1) if each.type == "ai")
        known = max(replies, default=0)
    try:
        new = [_checked(message, state, session) for message in state["messages"][known:]]
        thread = await session.db.run(
            threads.receive, session.who, session.thread, session.domain, new
        )
    except FrugalError as refusal:
        if _is_developer(state):  # `invoke` returns with no reply, and would not say why
            log.warning("The input was refused. %s", refusal)
        before = [RemoveMessage(REMOVE_ALL_MESSAGES), *state["messages"][:known]]
        return {"messages": before, "turn": new_turn(error=str(refusal)), "report": {}}

    asked = list(takewhile(lambda message: message["role"] == "user", reversed(new)))[::-1]
    length = thread["length"] + len(new)
    if not new or new[-1]["meta"]["id"] == thread["last_input"]:
        # Nothing is new: this is a retry, or staff have handed the thread back.
        length, is_visit = thread["length"], session.who.role == "staff" and not new
        asked = [] if is_visit else await session.db.run(transcript.unanswered, **session.place)
    turn = new_turn(
        question="\n".join(map(text_of, asked)),
        start=max(thread["length"], length - len(asked)),
        has_actions=thread["has_actions"],
        with_staff=thread["handed_off"],
    )
    memory: dict[str, Any] = {"language": session.language, "last_shown": ids[-1] if ids else None}
    if thread["length"] and not last and not state["follows_forks"]:
        memory["shown"] = thread["length"]  # the checkpoint is lost, and the transcript goes on
        if thread["has_actions"] and not state["is_stateless"]:
            # Its last reply may be a prompt that never arrived, so that is shown again.
            latest = await session.db.run(transcript.latest, kind="reply", **session.place)
            memory["shown"] = min((at for at, _ in latest), default=0)
    route = Route(tier="none", reason="not routed yet", model=None)
    return {"turn": turn, "memory": memory, "route": route}


def after_receive(state: State) -> str:
    return "refused" if state["turn"]["error"] else "accepted"


def _is_developer(state: State) -> bool:
    """Whether the run comes from your own code or from Studio, which may write either side."""
    return state["follows_forks"] or state["is_stateless"]


def _known(state: State) -> int:
    """How many of the state's messages are in the transcript already."""
    stored = {state["memory"]["last_shown"]}
    if state["follows_forks"]:  # an edit may have removed that one
        stored.update(state["branch"]["checksums"])
    return max((at for at, each in enumerate(state["messages"], 1) if each.id in stored), default=0)


def _checked(message: AnyMessage, state: State, session: Session) -> Message:
    if message.type == "ai" and _is_developer(state):
        return transcript.reply(message.text, id=message.id)
    if message.type != "human":
        raise FrugalError(f"Input takes the customer's messages only, not {message.type!r} ones.")
    blocks = [message.content] if isinstance(message.content, str) else message.content
    # Only words are passed on: one block that a provider refuses would spoil the thread for good.
    text = "\n".join(
        each if isinstance(each, str) else str(each.get("text", "[attachment]")) for each in blocks
    )
    limit = session.settings.max_message_chars
    if not state["memory"]["language"]:
        session.language = message.additional_kwargs.get("language") or session.language
    session.language = session.rules.language_of(text[:limit], session.language)
    if len(text) > limit:
        languages = session.language, "en"  # the customer reads it, and so does the operator
        said = dict.fromkeys(session.rules.say("too_long", each, limit=limit) for each in languages)
        raise FrugalError(" ".join(said))
    if not text.strip():
        raise FrugalError("The message is empty.")
    text = encodable(text.replace("\0", ""))
    meta = {"id": message.id, "date": f"{session.today:%Y-%m-%d (%A)}"}
    return {"role": "user", "content": text, "meta": meta}
