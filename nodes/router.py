"""Choose the turn's model from risk, difficulty and budget, and say why."""

from app.core import triage
from app.core.session import Session
from app.core.state import Route, State
from nodes.common import Step, go


async def router(state: State, session: Session) -> Step:
    kit, turn = session.kit, state["turn"]
    if turn["steps"]:
        route = state["route"]  # a tool loop keeps its model, and so its prompt cache
        if turn["stumbled"] and route["tier"] == "cheap":
            route = Route(tier="strong", reason=f"escalated: {turn['stumbled']}", model=None)
        return go("agent", route=route)

    tier, reason = triage.choose_tier(session, turn["question"], state["memory"]["asked_by"])
    if "routing" in kit.settings.without:
        tier, reason = "strong", "routing is off"
    is_ordinary = not turn["troubled"]
    if tier != "cheap" and is_ordinary and await kit.models.near_limit(session.tab):
        tier, reason = "cheap", "the budget is nearly spent"
    return go("agent", route=Route(tier=tier, reason=reason, model=None))
