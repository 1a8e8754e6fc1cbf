"""Choose the turn's model, once, and say why."""

from frugal.graph.state import Route, State
from frugal.routing.tiers import ROUTING_OFF, choose_tier
from frugal.session import Session


def tier_of(state: State) -> str:
    """The tier whose model reads the next request. In a graph with no router, it is the strong."""
    tier = state["route"]["tier"]
    return ROUTING_OFF.tier if tier == "none" else tier


def route_in_loop(state: State) -> Route:
    """For a turn that a model has begun. It keeps that model, and so its prompt cache, unless the
    cheap one has stumbled. That goes to the strong one, whatever is left of the budget."""
    stumbled, route = state["turn"]["stumbled"], state["route"]
    if stumbled and route["tier"] == "cheap":
        return Route(tier="strong", reason=f"escalated: {stumbled}", model=None)
    return route


async def choose_route(state: State, session: Session) -> Route:
    """The tier for the customer's message, by the domain's rules and the shop's budget."""
    turn, models = state["turn"], session.models
    choice = choose_tier(session.rules, turn["question"], models.has, state["memory"]["asked_by"])
    if "routing" in session.settings.without:
        choice = ROUTING_OFF
    if choice.tier != "cheap" and not choice.risky and await models.near_limit(session.payer):
        return Route(tier="cheap", reason="the budget is nearly spent", model=None)
    return Route(tier=choice.tier, reason=choice.reason, model=None)
