"""Choose the turn's model from risk, difficulty and budget, and say why."""

from app.core.answers import triage
from app.core.session import Session
from app.core.state import Route, State
from nodes.common import Step, go


async def router(state: State, session: Session) -> Step:
    return go("agent", route=await choose_route(state, session))


async def choose_route(state: State, session: Session) -> Route:
    kit, turn = session.kit, state["turn"]
    if turn["steps"]:
        if turn["stumbled"] and state["route"]["tier"] == "cheap":
            return Route(tier="strong", reason=f"escalated: {turn['stumbled']}", model=None)
        return state["route"]  # a tool loop keeps its model, and so its prompt cache

    tier, reason = triage.choose_tier(session, turn["question"], state["memory"]["asked_by"])
    is_ordinary = tier != "cheap" and not kit.rules.has("risky", kit.rules.plain(turn["question"]))
    if is_ordinary and await kit.models.near_limit(session.tab):
        tier, reason = "cheap", "the budget is nearly spent"
    return Route(tier=tier, reason=reason, model=None)
