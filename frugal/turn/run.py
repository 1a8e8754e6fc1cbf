"""One run of the graph: whom it is for, and what its nodes share outside the state."""

import sys
import uuid
from collections.abc import Callable
from dataclasses import replace
from typing import Any, ClassVar

import sqlalchemy as sa
from langgraph.runtime import Runtime

from frugal.cache.cache import Scope
from frugal.conversations import threads
from frugal.cost.meter import Payer
from frugal.cost.savings import Request
from frugal.errors import FrugalError
from frugal.graph.state import State
from frugal.kit import Kit
from frugal.messages import Message
from frugal.session import Identity, Session
from frugal.settings import SAMPLE_SHOP
from frugal.turn import branches

# The owner of threads that were made without a token, which only `langgraph dev` allows.
DEVELOPER = "developer"
# A key of `configurable`: never treat an old or missing checkpoint as a fork of the transcript.
FORWARD_ONLY = "frugal_forward_only"
CHECKPOINTER = "__pregel_checkpointer"  # LangGraph's key


def checkpoint_name(shop: str, thread: str) -> str:
    """Two shops may each have a thread of the same name."""
    return f"{shop}/{thread}"


class Run:
    """A node gets it by taking a parameter named `run`. A run may begin at any node: after a
    crash, an interrupt or a fork."""

    # Called as each run ends, with its error if it has one. The server's metrics use this.
    watchers: ClassVar[list[Callable[["Run", BaseException | None], None]]] = []

    session: Session
    follows_forks: bool  # the caller may have changed the thread's past
    is_served: bool  # by a LangGraph server
    is_stateless: bool  # called in process, with no checkpointer
    tools_missing: str | None  # the cause, if a server of tools is down
    # The rest is about the current turn.
    question: str = ""
    report: dict[str, Any] | None = None  # its totals, once it is closed
    requests: list[Request]  # the agent's model calls, for the estimate of savings
    guessed: list[Any]  # the reads that were tried ahead
    unsent_search: Any  # an FAQ search whose rows were not worth sending, to learn from
    untold: list[Message]  # notices of actions' outcomes, sent only if no model words them
    cache_key: str | None = None  # set while others who ask the same wait for this turn's answer
    is_incomplete: bool  # a reply was cut short or could not be checked, so it is not cached

    def __init__(self, kit: Kit) -> None:
        self.kit, self.is_open = kit, False

    async def open(self, runtime: Runtime[Any], configurable: dict[str, Any]) -> None:
        who, info = _identify(runtime, self.kit), runtime.execution_info
        # A run with no `thread_id` is a thread of one turn.
        name = str((info and (info.thread_id or info.run_id)) or uuid.uuid4().hex)
        self.session = self.kit.session(who, name.removeprefix(checkpoint_name(who.shop, "")))
        self.follows_forks = _follows_forks(runtime, configurable)
        self.is_served = runtime.server_info is not None
        self.is_stateless = not (self.is_served or configurable.get(CHECKPOINTER))
        self.tools_missing = await self.kit.prepare_run(who.shop)
        self.session.tools, self.is_open = self.kit.tools, True

    def load(self, connection: sa.Connection, state: State) -> None:
        """Load the conversation, on the branch that this state belongs to."""
        session = self.session
        self.kit.knowledge.refresh(connection, session.who.shop)
        if self.kit.domain.refresh:
            self.kit.domain.refresh(connection, session.who.shop)
        if row := threads.find(connection, **session.place):
            if session.who.role == "customer" and row["visitor"] == (session.who.customer or ""):
                # A tool has signed this visitor in.
                session.who = replace(session.who, customer=row["customer"])
            threads.check_owner(row, session.who, session.domain)
            if self.follows_forks and branches.check_out(connection, session, state, row):
                row = threads.require(connection, **session.place)
            session.conversation.load(connection, row)

    def follow(self, state: State) -> None:
        """Before each node: copy the tier and language to the session, and reset on a new turn."""
        session, turn = self.session, state["turn"]["id"]
        if session.payer.turn != turn:
            self.requests, self.guessed, self.cache_key, self.is_incomplete = [], [], None, False
            self.unsent_search = None
            self.untold, self.question = [], state["turn"]["question"]
            session.payer = Payer(
                **session.place,
                turn=turn,
                thread_before=state["meter"],
                unsettled=session.conversation.deferred,
                transcript=session.conversation.read,
            )
        session.payer.tier = state["route"]["tier"] if "route" in state else "none"
        session.language = state["memory"]["language"] or session.language

    async def close(self) -> None:
        """However the run has ended, what it did and what it spent is stored."""
        if not self.is_open:
            return
        for watch in self.watchers:
            watch(self, sys.exception())
        conversation, self.session.payer.unsettled = self.session.conversation, None
        try:
            await conversation.commit()
        except sa.exc.NoResultFound:  # the thread was deleted, but its calls were still billed
            conversation.discard()
            await conversation.commit()
        if key := self.cache_key:  # or else a retry would wait for this run's answer
            await self.session.cache.release(Scope(self.session.who.shop, key), self.question)


def _follows_forks(runtime: Runtime[Any], configurable: dict[str, Any]) -> bool:
    """Only a developer may change a thread's past. A customer's thread only goes forward."""
    if configurable.get(FORWARD_ONLY) or not configurable.get(CHECKPOINTER):
        return False
    server = runtime.server_info
    return server is None or getattr(server.user, "identity", None) == DEVELOPER


def _identify(runtime: Runtime[Any], kit: Kit) -> Identity:
    if runtime.server_info is None:  # called in this process, so the caller is trusted
        if runtime.context is None:
            return kit.identity(SAMPLE_SHOP, None)
        if not isinstance(runtime.context, Identity):
            raise FrugalError("Pass `context=Identity(shop, customer)`, from frugal.")
        return runtime.context
    # On a server, `context` and `configurable` are the client's to set, so neither is read.
    user: Any = runtime.server_info.user
    if not hasattr(user, "shop"):
        raise FrugalError("The server has no authentication. Keep `auth` in langgraph.json.")
    customer = kit.domain.sample_customer if user.identity == DEVELOPER else user.customer
    return Identity(user.shop, customer, user.role, user.name, user.address)
