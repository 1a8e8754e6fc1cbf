"""Fold old turns into the summary and the facts, when that pays or the window demands it."""

from app.core.context.engine import empty_context
from app.core.messages import Message, text_of
from app.core.session import Session
from app.core.state import State
from nodes.common import Step, arrivals, go


async def compress(state: State, session: Session) -> Step:
    kit, turn = session.kit, state["turn"]
    context = state.get("context") or empty_context()

    async def summarise(request: list[Message]) -> str:
        reply = await kit.models.complete("summary", request, session.tab, purpose="summary")
        return text_of(reply.message)

    await kit.load_tokenizer()
    # The router has not chosen yet, so the fold is priced on the tier that has been answering.
    tier = state["memory"]["last_model_tier"]
    context = await kit.engine(session.who.shop).compress(
        context,
        await arrivals(session, context["seen"]),
        rates=kit.models.rates(tier),
        summary_rates=kit.models.rates("summary"),
        idle_seconds=0 if turn["steps"] else turn["started"] - state["memory"]["last_model_call"],
        summarise=summarise,
    )
    return go("truncate", context=context)
