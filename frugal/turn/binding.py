"""Turns a plain function into a node: hands it what it asks for, and meters what it spends."""

import asyncio
import inspect
import time
import uuid
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from langchain_core.runnables import Runnable, RunnableConfig
from langgraph.runtime import Runtime, get_runtime
from langgraph.types import Command

from frugal import background
from frugal.cost.meter import Payer, add
from frugal.errors import FrugalError
from frugal.graph.state import State, Update, keep_recent, new_memory, new_turn
from frugal.kit import Kit
from frugal.session import Identity, Session
from frugal.settings import SAMPLE_SHOP
from frugal.storage import transcript
from frugal.turn import branches

Returned = Update | Command[Any]

# The owner of threads that were made without a token, which only `langgraph dev` allows.
DEVELOPER = "developer"
# A key of `configurable`: the transcript goes on, whatever became of the checkpoint.
FORWARD_ONLY = "frugal_forward_only"
CHECKPOINTER = "__pregel_checkpointer"  # LangGraph's key


def checkpoint_name(shop: str, thread: str) -> str:
    """Two shops may each have a thread of the same name."""
    return f"{shop}/{thread}"


class Node(Runnable[State, Returned]):
    """`function` returns an update or a `Command`. It may take the state, and any of `session`,
    `kit`, `config` and `runtime` by those names."""

    def __init__(self, function: Callable[..., Any], kit: Kit) -> None:
        self.function, self.kit, self.name = function, kit, function.__name__
        self.wants = inspect.signature(function).parameters

    def invoke(self, input: State, config: RunnableConfig | None = None, **_: Any) -> Returned:
        return background.start(self.ainvoke(input, config)).result()

    async def ainvoke(
        self, input: State, config: RunnableConfig | None = None, **_: Any
    ) -> Returned:
        # A first turn has none of these keys, and an older release's checkpoint lacks some.
        state = input | {
            "turn": new_turn() | input["turn"],
            "memory": new_memory() | input["memory"],
        }
        runtime = get_runtime()
        is_open = "follows_forks" in state
        opening: Update = {} if is_open else await self._open_run(state, runtime, config)
        state |= opening  # type: ignore[typeddict-item]
        session = self._session(state, runtime)
        returned = await self._call(
            state, session=session, kit=self.kit, config=config, runtime=runtime
        )
        update = dict(returned.update or {}) if isinstance(returned, Command) else returned
        update = update | await _stored_replies(state, session, update)

        turn = opening.get("turn", {}) | update.get("turn", {})
        if spent := session.payer.meter:
            turn["meter"] = add(turn.get("meter", state["turn"]["meter"]), spent)
            update["meter"] = spent
        if state["follows_forks"]:
            messages = keep_recent(state["messages"], update.get("messages", []))
            branch = await self.kit.db.run(branches.advanced, session, state["branch"], messages)
            update["branch"] = branch
        update = opening | update | {"turn": turn}
        return replace(returned, update=update) if isinstance(returned, Command) else update

    async def _call(self, state: State, **offered: Any) -> Returned:
        arguments = {name: offered.get(name, state) for name in self.wants}
        if inspect.iscoroutinefunction(self.function):
            return await self.function(**arguments) or {}
        return await asyncio.to_thread(self.function, **arguments) or {}

    async def _open_run(
        self, state: State, runtime: Runtime[Any], config: RunnableConfig | None
    ) -> Update:
        """A run may begin at any node: after a crash, an interrupt or a fork."""
        session = self._session(state, runtime)
        configurable = (config or {}).get("configurable", {})
        opening: Update = {
            "follows_forks": _follows_forks(runtime, configurable),
            "is_stateless": not (runtime.server_info or configurable.get(CHECKPOINTER)),
            "run_id": uuid.uuid4().hex,
            "tools_missing": await self.kit.prepare_run(session.who.shop),
            "turn": state["turn"] | {"started": time.time()},  # a pause uses none of its time
        }
        if opening["follows_forks"]:
            opening["branch"] = await self.kit.db.run(branches.check_out, session, state)
            if self.name != "receive":  # which takes new messages in by itself
                opening["turn"] |= await self.kit.db.run(branches.take_in_edits, session, state)
        return opening

    def _session(self, state: State, runtime: Runtime[Any]) -> Session:
        who, run, turn = _identify(runtime, self.kit), runtime.execution_info, state["turn"]
        # A run with no `thread_id` is a thread of one turn.
        name = (run and (run.thread_id or run.run_id)) or state.get("run_id")
        thread = str(name).removeprefix(checkpoint_name(who.shop, ""))
        payer = Payer(
            who.shop,
            thread,
            turn=turn["id"],
            started=turn["started"],
            tier=state["route"]["tier"] if "route" in state else "none",
            turn_before=turn["meter"],
            thread_before=state["meter"],
        )
        session = self.kit.session(who, thread)
        return replace(
            session, payer=payer, language=state["memory"]["language"] or session.language
        )


async def _stored_replies(state: State, session: Session, update: Update) -> Update:
    """A node may speak in LangGraph's usual way, by returning `messages`. What it says is stored,
    or the next turn would take it for input. `reply` stores its own, and sets `memory`."""
    memory, turn = update.get("memory", {}), state["turn"]
    if "messages" not in update or "last_shown" in memory or turn["closed"] or not turn["question"]:
        return {}
    known = {each.id for each in state["messages"]}
    merged = keep_recent(state["messages"], update["messages"])  # which sets their ids
    if not (said := [each for each in merged if each.type == "ai" and each.id not in known]):
        return {}
    new = [transcript.reply(each.text, id=each.id) for each in said]
    await session.db.run(transcript.append, new=new, **session.place)
    return {"messages": said, "memory": memory | {"last_shown": said[-1].id}}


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
            raise FrugalError("Pass `context=Identity(shop, customer)`, from frugal.session.")
        return runtime.context
    # On a server, `context` and `configurable` are the client's to set, so neither is read.
    user: Any = runtime.server_info.user
    if not hasattr(user, "shop"):
        raise FrugalError("The server has no authentication. Keep `auth` in langgraph.json.")
    customer = kit.domain.sample_customer if user.identity == DEVELOPER else user.customer
    return Identity(user.shop, customer, user.role, user.name)
