"""Run the model's tool calls, side by side, as the authenticated customer.

A write that needs anyone's consent is not run here. It is planned, and put to the customer.
"""

import asyncio
import logging
import traceback
from collections.abc import Awaitable
from typing import Any

import orjson

from frugal.actions import actions, gate, notices, plans, prompts, running, tickets
from frugal.errors import BadCall, FrugalError, ToolError
from frugal.graph.state import State, Update
from frugal.kit import Kit
from frugal.messages import result_message
from frugal.session import Session
from frugal.storage import transcript
from frugal.text import digest_of
from frugal.tools.builtin import HandOff
from frugal.turn.hand_off import announcement
from frugal.turn.replies import ask_to_confirm
from frugal.turn.run import Run

log = logging.getLogger(__name__)

PROPOSED = "Not done yet: the customer is asked to confirm. A later proposal replaces this one."


async def tools(state: State, session: Session, kit: Kit, run: Run) -> Update:
    conversation, calls = session.conversation, _calls(session)
    names = [call["function"]["name"] for call in calls]
    in_order = asyncio.Lock()  # of writes, since a later one may build on an earlier one
    turn: dict[str, Any] = {"notes": [*state["turn"]["notes"]]}
    # An action's id is its idempotency key, so a step that is run again must give the same id.
    step = f"{state['turn']['id']}/{state['turn']['steps']}"

    async def answer(number: int, name: str) -> Any:
        if name not in kit.tools:
            raise BadCall(f"There is no such tool. The tools are: {', '.join(kit.tools)}.")
        arguments = orjson.loads(calls[number]["function"]["arguments"] or "{}")
        if not kit.tools[name].writes:
            async with asyncio.timeout(running.TOOL_SECONDS):
                return await kit.tools[name].run(session, arguments)
        if "hand_off" in names:
            raise ToolError("Not done: either act, or hand off.")
        async with in_order:
            id_ = digest_of(f"{step}/{number}", 12)
            async with asyncio.timeout(running.TOOL_SECONDS):
                planned = await plans.draw_up(kit, session, name, arguments, id_)
            planned["proposer"] = str(state["route"]["model"])
            conversation.row["has_actions"] = True
            if not kit.tools[name].risky:
                return await asyncio.shield(_run_at_once(run, planned))
            planned["prompt"] = state["turn"]["id"]
            replaced = await conversation.commit_with(prompts.propose, session, planned)
            turn["notes"] += [session.say("dropped", action=each["text"]) for each in replaced]
            return PROPOSED

    answers = (_caught(name, answer(number, name)) for number, name in enumerate(names))
    results = await asyncio.gather(*answers)
    hand_off = next((each.reason for each in results if isinstance(each, HandOff)), None)
    if hand_off:  # first, so that no crash leaves the model a hand-off that has no ticket
        engine = kit.engine(session.who.shop)
        await conversation.commit_with(tickets.open_ticket, session, engine, hand_off)
    for call, result in zip(calls, results, strict=True):
        is_action = isinstance(result, running.Outcome)
        message = result_message(call, result.result if is_action else result)
        conversation.add([notices.marked(message, result.action) if is_action else message])

    # After any other result the model goes on, and `reply` puts the prompt under its answer.
    if results and all(each is PROPOSED for each in results):
        turn["reply"] = await ask_to_confirm(state, session)
    elif hand_off:
        turn |= {"reply": transcript.reply(announcement(session)), "hand_off": hand_off}
    elif any(isinstance(each, BadCall) for each in results):
        turn["stumbled"] = "a bad tool call"
    return {"turn": turn}


def why_pass_up(calls: list[dict[str, Any]], tier: str, kit: Kit) -> str | None:
    """Why the strong tier must decide afresh. The other tier's calls are then neither run nor
    stored, so the strong model cannot take them as done, or as advice."""
    names = {call["function"]["name"] for call in calls}
    if tier == "strong" or "hand_off" in names:
        return None
    if any(name in kit.tools and kit.tools[name].writes for name in names):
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


async def _run_at_once(run: Run, planned: actions.Action) -> running.Outcome:
    """A write that needs no consent is still audited, held to the limit, and run at most once."""
    kit, session, commit = run.kit, run.session, run.session.conversation.commit_with
    action = await commit(actions.add, session, planned, "confirmed")
    if action["status"] == "confirmed":
        await gate.decide(session, kit.tools[action["tool"]], action)
    if outcome := await running.carry_out(kit, session, action, tell=False):
        # If no model can tell of a payment, code must, or the customer would ask for it again.
        if outcome.action["sent"] and actions.money(action):
            run.untold.append(notices.notice(session, outcome.action, outcome.action["status"]))
        return outcome
    # It waits for staff, or this step is being run again and it is over already.
    action = await commit(actions.outcome, action)
    detail = action["detail"]
    result = detail if action["status"] == "done" else ToolError(detail or running.WAITS)
    return running.Outcome(action, result, is_told=False)


async def _caught(name: str, result: Awaitable[Any]) -> Any:
    """The tool's result. An error is a result too, for the model to read."""
    try:
        return await result
    except orjson.JSONDecodeError:
        return BadCall("The arguments are not valid JSON.")
    except ToolError as refusal:
        return refusal
    except FrugalError as error:  # such as a server that is down
        log.error("tool %s: %s", name, error)
        return ToolError("The tool gave no answer.")
    except Exception as error:
        # Only its kind and place are told: its text may hold a key, or someone's data.
        where = "".join(traceback.format_tb(error.__traceback__)[1:])
        log.error("tool %s raised %s\n%s", name, type(error).__name__, where)
        return ToolError(f"The tool failed ({type(error).__name__}).")
