"""The graph's state. It is checkpointed on every turn, so each part is bounded; the whole
transcript is in the database."""

import uuid
from typing import Annotated, Any

from langchain_core.messages import AnyMessage
from langgraph.channels import UntrackedValue
from langgraph.graph.message import add_messages
from langgraph.graph.state import CompiledStateGraph
from typing_extensions import TypedDict

from frugal.cost.meter import Meter
from frugal.cost.savings import History
from frugal.messages import Message

RECENT_MESSAGES = 20  # at most; see also the setting `messages_kept`

Update = dict[str, Any]
"""What a node returns: the keys of `State` that it changes."""


def keep_recent(old: Any, new: Any) -> Any:
    """Add the new messages after the last few; however many arrive at once, all stay."""
    return add_messages(old[-RECENT_MESSAGES:], new)


def merge(old: Any, new: Any) -> Any:
    """A node updates only the keys that it names. A turn with an `id` is a new one."""
    return new if "id" in new else old | new


class Route(TypedDict):
    """Who answers this turn, and why."""

    tier: str  # lookup, cache, cheap, strong, a named tier, or none
    reason: str
    model: str | None  # the one that has answered in this turn


class Turn(TypedDict):
    """One message and its answer."""

    id: str
    question: str  # empty when staff, not the customer, set the graph going
    start: int  # where the turn begins in the transcript
    steps: int  # model calls so far in the tool loop
    stumbled: str | None  # why the latest attempt failed, for the router
    with_staff: bool  # the thread is handed off
    confirmed: bool  # the customer said yes to an action
    for_agent: str | None  # after the action, it tells the "outcome" or answers a "question"
    closed: bool  # the reply is stored
    notes: list[str]  # what code tells the customer before the reply
    hand_off: str | None  # the reason, when a ticket is to be opened
    reply: Message | None  # from `transcript.reply`
    error: str | None  # for the operator


class Memory(TypedDict):
    """What one turn leaves for the next."""

    language: str | None
    shown: int  # how much of the transcript has reached `messages`
    last_shown: str | None  # any message after the one with this id is new input
    asked_by: str | None  # the tier whose reply waits for an answer
    passed_up_at: int | None  # where in the transcript the cheap model last passed a matter up
    history: History  # what an agent that resends everything would have spent
    waiting: list[dict[str, Any]]  # the actions that the interrupt asks about


class Branch(TypedDict):
    """Which parts of the transcript a checkpoint holds. See `branches.py`."""

    length: int  # of the transcript, when the checkpoint was written
    abandoned: list[list[int]]  # the start and end of each stretch that is another branch's
    edits: dict[str, str | None]  # by a message's id: its new text, or None if it was removed
    checksums: dict[str, int]  # of `messages`, to notice edits


class Chat(TypedDict):
    """All that goes in and comes out: the end of the conversation, as the customer sees it."""

    messages: Annotated[list[AnyMessage], keep_recent]


class State(Chat):
    """What is checkpointed. The conversation itself is `session.conversation`."""

    route: Route
    meter: Annotated[Meter, merge]  # every model call of the thread
    turn: Annotated[Turn, merge]
    memory: Annotated[Memory, merge]
    branch: Branch  # only where forks and edits are followed
    # The turn's totals, beside the full-history estimate. It is output, and never checkpointed.
    report: Annotated[dict[str, Any], UntrackedValue]


Graph = CompiledStateGraph[State, Any, Chat, State]
"""The compiled graph."""


def new_turn(**known: Any) -> Turn:
    blank = Turn(
        id=known.get("id") or uuid.uuid4().hex,
        question="",
        start=0,
        steps=0,
        stumbled=None,
        with_staff=False,
        confirmed=False,
        for_agent=None,
        closed=False,
        notes=[],
        hand_off=None,
        reply=None,
        error=None,
    )
    return {**blank, **known}  # type: ignore[typeddict-item]


def new_memory() -> Memory:
    return Memory(
        language=None,
        shown=0,
        last_shown=None,
        asked_by=None,
        passed_up_at=None,
        history=History(tokens=0, sent={}, spent=0.0),
        waiting=[],
    )
