"""Give a node its session, and put whatever it spends on the meter."""

from collections.abc import Awaitable, Callable
from typing import Any

from langgraph.runtime import Runtime

from app.core.kit import Kit
from app.core.llm.meter import Tab, add
from app.core.session import Identity, Session
from app.core.state import State, new_turn
from nodes.common import Step

Node = Callable[[State, Session], Awaitable[Step]]
Identify = Callable[[Runtime[Any]], Identity]


def checkpoint_name(shop: str, thread: str) -> str:
    """Two shops may each have a thread of the same name."""
    return f"{shop}/{thread}"


def bind(node: Node, kit: Kit, identify: Identify) -> Any:
    async def run(state: State, runtime: Runtime[Any]) -> Step:
        who, info = identify(runtime), runtime.execution_info
        turn = state["turn"] or new_turn()
        # A run with no thread of its own, which servers allow, is a thread of one turn.
        name = info and (info.thread_id or info.run_id)
        thread = str(name).removeprefix(checkpoint_name(who.shop, ""))
        tab = Tab(
            who.shop,
            thread,
            turn=turn["id"],
            started=turn["started"],
            tier=state["route"]["tier"] if "route" in state else "none",
            turn_before=turn["meter"],
            thread_before=state["meter"],
        )
        language = state["memory"].get("language") or kit.settings.shop(who.shop).language
        step = await node(state, Session(kit, who, thread, tab, language))
        if tab.meter:
            update: Any = step.update
            update["meter"] = tab.meter
            update["turn"] = {**update.get("turn", {}), "meter": add(turn["meter"], tab.meter)}
        return step

    return run
