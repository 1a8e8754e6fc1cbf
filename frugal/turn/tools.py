"""Run the model's tool calls, side by side, as the authenticated customer.

A risky call is not run here. It is planned, and put to the customer to confirm.
"""

import asyncio
import logging
import traceback
import uuid
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

import orjson

from frugal.actions import actions, plans, prompts, tickets
from frugal.errors import BadCall, FrugalError, ToolError
from frugal.graph.state import State, Update
from frugal.kit import Kit
from frugal.messages import result_message
from frugal.session import Session
from frugal.tools.builtin import HandOff
from frugal.turn.hand_off import announcement
from frugal.turn.replies import say

log = logging.getLogger(__name__)

TOOL_SECONDS = 30
PROPOSED = "Put to the customer to confirm."  # the outcome follows as a message of its own


class _Refused(ToolError):
    """A risky call that its plan does not allow."""


@dataclass
class _Proposed:
    text: str


async def tools(state: State, session: Session, kit: Kit) -> Update:
    conversation, prompt = session.conversation, uuid.uuid4().hex
    # A run that resumes here after a crash has lost its calls, and the model makes them again.
    calls = _calls(session)
    proposing = asyncio.Lock()  # of two calls that conflict, the model's first is proposed

    async def run(name: str, arguments: Any) -> Any:
        if kit.tools[name].writes:
            await conversation.commit()
        if not kit.tools[name].risky:
            return await kit.tools[name].run(session, arguments)
        if any(call["function"]["name"] == "hand_off" for call in calls):
            raise ToolError("Not done: either act, or hand off.")
        async with proposing:
            return await _propose(kit, session, name, arguments, state, prompt)

    results = await asyncio.gather(*(_call(kit, call, run) for call in calls))
    hand_off = next((each.reason for each in results if isinstance(each, HandOff)), None)
    if hand_off:  # first, so that no crash leaves the model a hand-off that has no ticket
        engine = kit.engine(session.who.shop)
        await conversation.commit_with(tickets.open_ticket, session, engine, hand_off)
    told = [PROPOSED if isinstance(each, _Proposed) else each for each in results]
    conversation.add(result_message(*pair) for pair in zip(calls, told, strict=True))

    turn: dict[str, Any] = {}
    if proposed := [each.text for each in results if isinstance(each, _Proposed)]:
        # The model is not called again in this turn, so code says what was refused.
        refused = [str(each) for each in results if isinstance(each, _Refused)]
        asking = "\n".join([*refused, prompts.wording(session, proposed)])
        turn["reply"] = {**say(asking, confirm=True), "id": prompt}
    elif hand_off:
        turn |= {"reply": say(announcement(session)), "hand_off": hand_off}
    elif any(isinstance(each, BadCall) for each in results):
        turn["stumbled"] = "a bad tool call"
    return {"turn": turn}


def why_pass_up(calls: list[dict[str, Any]], tier: str, kit: Kit) -> str | None:
    """Why the strong tier must decide afresh. The cheap tier's calls are then neither run nor
    stored, so the strong model cannot take them as done, or as advice."""
    names = {call["function"]["name"] for call in calls}
    if tier != "cheap" or "hand_off" in names:
        return None
    if any(name in kit.tools and kit.tools[name].risky for name in names):
        return "a risky action"
    return "the cheap model passed it up" if "pass_up" in names else None


def after_tools(state: State) -> str:
    return "answered" if state["turn"]["reply"] else "results"


def _calls(session: Session) -> list[dict[str, Any]]:
    """The model's latest calls, unless they have their results."""
    for at, message in session.conversation.latest("call"):
        if not any(each["role"] == "tool" for each in session.conversation.since(at)):
            return list(message["tool_calls"])
    return []


async def _call(kit: Kit, call: dict[str, Any], run: Callable[[str, Any], Awaitable[Any]]) -> Any:
    """The tool's result. An error is a result too, for the model to read."""
    name = call["function"]["name"]
    try:
        if name not in kit.tools:
            raise BadCall(f"There is no such tool. The tools are: {', '.join(kit.tools)}.")
        async with asyncio.timeout(TOOL_SECONDS):
            return await run(name, orjson.loads(call["function"]["arguments"] or "{}"))
    except orjson.JSONDecodeError:
        return BadCall("The arguments are not valid JSON.")
    except ToolError as refusal:
        return refusal
    except FrugalError as error:  # such as a server that is down
        log.error("tool %s: %s", name, error)
        return ToolError("The tool gave no answer, and may or may not have taken effect.")
    except Exception as error:
        # Only its kind and place are told: its text may hold a key, or someone's data.
        where = "".join(traceback.format_tb(error.__traceback__)[1:])
        log.error("tool %s raised %s\n%s", name, type(error).__name__, where)
        return ToolError(f"The tool failed ({type(error).__name__}).")


async def _propose(
    kit: Kit, session: Session, name: str, arguments: Any, state: State, prompt: str
) -> _Proposed:
    try:
        planned = await plans.draw_up(kit, session, name, arguments)
        planned |= {"prompt": prompt, "proposer": str(state["route"]["model"])}
        await session.db.run(actions.propose, session, planned)
    except BadCall:
        raise
    except ToolError as refusal:
        raise _Refused(*refusal.args) from None
    return _Proposed(planned["text"])
