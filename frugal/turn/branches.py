"""Makes the transcript follow a checkpoint that was forked or edited.

The transcript only grows, so nothing is deleted: messages of another branch are marked
`abandoned`, and an edited one gets its new text as `edited`. Each checkpoint remembers its own
marks, so any branch can be taken up again. What staff wrote and what became of an action belong to
every branch, since no fork can undo them.
"""

from collections.abc import Sequence
from itertools import takewhile
from typing import Any
from zlib import crc32

import sqlalchemy as sa
from langchain_core.messages import AnyMessage

from frugal.actions import actions
from frugal.graph.state import RECENT_MESSAGES, Branch, State, Update, keep_recent
from frugal.messages import Message
from frugal.session import Session
from frugal.storage import transcript
from frugal.storage.contexts import contexts
from frugal.storage.conversation import Conversation


def check_out(
    connection: sa.Connection, session: Session, state: State, thread: dict[str, Any]
) -> bool:
    """Put any fork or edit into the state's branch, and mark the transcript to match it. False if
    there was none."""
    branch = _branch_of(state)
    known = max(branch["length"], state["memory"]["shown"])
    has_later = thread["length"] > known
    later = transcript.read(connection, start=known, **session.place) if has_later else []
    is_fork = not all(map(_is_on_every_branch, later))
    edits = _edits(branch["checksums"], state["messages"])
    if not (is_fork or edits):
        return False
    left = [[known, known + len(later)]] if is_fork else []
    state["branch"] = branch | {
        "abandoned": branch["abandoned"] + left,
        "edits": branch["edits"] | edits,
    }
    _mark(connection, session, state["branch"])
    return True


def take_in_edits(conversation: Conversation, state: State) -> Update:
    """For a run that resumes in the middle of a turn, whose question may have been edited or added
    to. Stores the added messages, and gives the keys of `turn` that change."""
    turn, checksums = state["turn"], _branch_of(state)["checksums"]
    if turn["closed"] or not (turn["question"] and checksums):
        return {}
    asked = [*takewhile(lambda each: each.type == "human", reversed(state["messages"]))][::-1]
    if all(checksums.get(str(each.id)) == _checksum(each) for each in asked):
        return {}
    conversation.add(
        {"role": "user", "content": str(each.text), "meta": {"id": each.id}}
        for each in asked
        if each.id not in checksums
    )
    return {"question": "\n".join(each.text for each in asked)}


def after_node(conversation: Conversation, state: State, added: Any) -> Branch:
    """The branch after a node, which has returned `added` as its `messages`."""
    branch = _branch_of(state)
    messages = keep_recent(state["messages"], added) if added else state["messages"]
    checksums = {str(each.id): _checksum(each) for each in messages}
    # Input that `receive` has yet to store must stay new to it, whatever node runs first.
    if unstored := checksums.keys() - branch["checksums"].keys():
        unstored -= {each.get("meta", {}).get("id") for each in conversation.since(0)}
    checksums = {id_: checksum for id_, checksum in checksums.items() if id_ not in unstored}
    return {**branch, "length": conversation.length, "checksums": checksums}


def _branch_of(state: State) -> Branch:
    return state.get("branch") or Branch(length=0, abandoned=[], edits={}, checksums={})


def _edits(checksums: dict[str, int], messages: Sequence[AnyMessage]) -> dict[str, str | None]:
    """The new text of each message that has changed, or None for one that was removed."""
    present, known = {str(each.id): each for each in messages}, list(checksums)
    if len(messages) >= RECENT_MESSAGES:  # the oldest may only have made room for new ones
        while known and known[0] not in present:
            del known[0]
    return {
        id_: str(present[id_].text) if id_ in present else None
        for id_ in known
        if id_ not in present or _checksum(present[id_]) != checksums[id_]
    }


def _mark(connection: sa.Connection, session: Session, branch: Branch) -> None:
    follows_edit = False
    for at, message in enumerate(transcript.read(connection, **session.place)):
        before = message.get("meta", {})
        meta = {key: value for key, value in before.items() if key not in ("abandoned", "edited")}
        is_left = any(start <= at < end for start, end in branch["abandoned"])
        edit = branch["edits"].get(meta.get("id", ""), "")
        if (is_left and not _is_on_every_branch(message)) or edit is None:
            meta["abandoned"] = True
        elif edit:
            meta["edited"] = edit
        if message["role"] == "assistant" and (edit or follows_edit) and "id" in meta:
            meta.pop("aside", None)  # once edited, the exchange may no longer be small talk
        follows_edit = bool(edit)
        if meta != before:
            transcript.rewrite(connection, at=at, message=message | {"meta": meta}, **session.place)
    # The context, the last input and any proposal belong to the branch that was left.
    connection.execute(contexts.delete().filter_by(**session.place))
    connection.execute(transcript.threads.update().filter_by(**session.place), {"last_input": None})
    for proposal in actions.find(connection, ("proposed",), **session.place):
        actions.move(connection, proposal, "dropped", "code", detail="the thread was forked")


def _is_on_every_branch(message: Message) -> bool:
    return not message.get("meta", {}).keys().isdisjoint({"staff", "notice", "action"})


def _checksum(message: AnyMessage) -> int:
    text = message.content if isinstance(message.content, str) else message.text  # which is slow
    return crc32(text.encode(errors="replace"))
