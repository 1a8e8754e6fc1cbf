"""One model call on the view: the conversation as `compress` and `truncate` have left it."""

import time
from typing import Any

from frugal.answers.citations import Citations
from frugal.context.engine import Context, Engine
from frugal.context.intake import take
from frugal.graph.state import Route, State, Update
from frugal.kit import Kit
from frugal.messages import Message, text_of
from frugal.models.errors import BadOutput, ModelError, OverBudget
from frugal.routing import tiers
from frugal.session import Session
from frugal.storage import contexts, transcript
from frugal.tools.builtin import PASS_UP
from frugal.turn.accounting import note_request
from frugal.turn.replies import apologise, say, store
from frugal.turn.stream import ReplyStream
from frugal.turn.tools import why_pass_up

QUESTION_TOKENS = 300  # added to a halved request, so that the question always fits


async def agent(state: State, session: Session, kit: Kit) -> Update:
    route, before, engine = state["route"], state["turn"], kit.engine(session.who.shop)
    if route["tier"] == "none":  # the graph has no router
        route = Route(tier=tiers.ROUTING_OFF.tier, reason=tiers.ROUTING_OFF.reason, model=None)
        session.payer.tier = route["tier"]
    tier, context = route["tier"], await _context(state, session, engine)
    messages = _request(engine, context, tier)
    tools = await kit.learned.offered(session, engine.tools, messages, tier)
    stream = ReplyStream()
    citations = Citations(kit.knowledge, session, stream.send if stream.has_listener() else None)
    steps = before["steps"] + 1
    is_last_step = steps >= session.settings.max_steps
    try:
        reply = await session.models.complete(
            tier,
            messages,
            session.payer,
            purpose="agent",
            tools=[*tools, PASS_UP] if tier == "cheap" else tools,
            tool_choice="none" if is_last_step else None,
            prefer=route["model"],
            on_text=citations.on_text,
            shrink=lambda: _request(engine, _halved(engine, context), tier),
        )
        calls = reply.message.get("tool_calls") or []
        text = "" if calls else await citations.finish(text_of(reply.message))
    except (ModelError, OverBudget) as error:
        if isinstance(error, BadOutput) and tier == "cheap":
            return {"turn": {"steps": steps, "stumbled": "no usable reply"}}
        return apologise(session, error)

    passed_up = why_pass_up(calls, tier, kit)
    noted = note_request(session, kit, context, tools, reply.message, passed_up=bool(passed_up))
    requests = [*before["requests"], noted]
    if passed_up or _only_loads_tools(requests):
        steps = max(before["steps"], 1)  # such calls do not count towards `max_steps`
    turn: dict[str, Any] = {
        "steps": steps,
        "requests": requests,
        "stumbled": passed_up,  # such a call is not stored, so the strong model decides afresh
        "incomplete": before["incomplete"] or not reply.complete,
        "error": state["tools_missing"],
    }
    hands_off = any(call["function"]["name"] == "hand_off" for call in calls)
    if not calls:
        cards = await kit.domain.cards(session, text) if kit.domain.cards else ()
        stream.send(transcript.for_customer(transcript.reply(text, cards=cards))[len(text) :])
        stream.finish()
        turn["reply"] = say(text, cards) | {"id": stream.id}
    elif is_last_step and not (passed_up or hands_off):
        turn |= {"reply": say(session.say("stuck")), "error": "Out of steps."}
    elif not passed_up:
        await store(session, [reply.message])
        turn["calls"] = calls
    memory = {"last_call": (tier, time.time())}
    return {"turn": turn, "memory": memory, "route": route | {"model": reply.model}}


def after_agent(state: State) -> str:
    if state["turn"]["reply"]:
        return "answered"
    return "calls" if state["turn"]["calls"] else "failed"


async def _context(state: State, session: Session, engine: Engine) -> Context:
    """The context is not checkpointed, so a run that resumes here has to load it."""
    if "context" in state:
        return state["context"]
    loaded = await session.db.run(contexts.load, **session.place)
    return engine.truncate(*loaded) if state["turn"]["truncated"] else take(*loaded)


def _request(engine: Engine, context: Context, tier: str) -> list[Message]:
    system, *conversation = engine.request(context)
    if tier == "cheap":
        system = system | {"content": f"{system['content']}\n{tiers.PASS_UP}"}
    return [system, *conversation]


def _halved(engine: Engine, context: Context) -> Context:
    """The view at half its size, to retry with when a provider says that it is too long."""
    half = (engine.explain(context)["tokens"] + engine.system_tokens + engine.tool_tokens) // 2
    return engine.truncate(context, [], window=half + QUESTION_TOKENS)


def _only_loads_tools(requests: list[Any]) -> bool:
    """Whether the last request asked for held-back schemas. A second in a row is a loop."""
    loads = [each["caused_by"] == "schemas" for each in requests[-2:]]
    return loads[-1] and loads != [True, True]
