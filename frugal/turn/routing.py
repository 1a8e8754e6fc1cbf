"""Choose the turn's model, once, and say why."""

from frugal.graph.state import Route, State
from frugal.routing.tiers import ROUTING_OFF, choose_tier
from frugal.session import Session


async def choose_route(state: State, session: Session) -> Route:
    turn, models = state["turn"], session.models
    if turn["steps"]:
        # The cheap model may pass a turn up whatever is left of the budget.
        if turn["stumbled"] and state["route"]["tier"] == "cheap":
            return Route(tier="strong", reason=f"escalated: {turn['stumbled']}", model=None)
        return state["route"]  # a tool loop keeps its model, and so its prompt cache

    choice = choose_tier(session.rules, turn["question"], models.has, state["memory"]["asked_by"])
    if "routing" in session.settings.without:
        choice = ROUTING_OFF
    if choice.tier != "cheap" and not choice.risky and await models.near_limit(session.payer):
        return Route(tier="cheap", reason="the budget is nearly spent", model=None)
    return Route(tier=choice.tier, reason=choice.reason, model=None)
