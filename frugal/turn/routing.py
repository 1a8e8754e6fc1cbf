"""Choose the turn's model, once, and say why."""

from frugal.answers.small_talk import kind_of
from frugal.graph.state import Route, State
from frugal.messages import text_of
from frugal.routing.tiers import ROUTING_OFF, Choice, choose_tier
from frugal.session import Session

MOST_MESSAGES = 10  # customer messages that stay with the strong model after a pass-up
CLOSING = "done", "waiting", "withdrawn"  # the statuses of an action that end a request


def tier_of(state: State) -> str:
    """The tier whose model reads the next request. In a graph with no router, it is "strong"."""
    tier = state["route"]["tier"]
    return ROUTING_OFF.tier if tier == "none" else tier


def route_in_loop(state: State) -> Route:
    """After a turn's first model call. The turn keeps that model, and so its prompt cache. If the
    model failed or wants to write, the strong one takes over, even near the end of the budget."""
    stumbled, route = state["turn"]["stumbled"], state["route"]
    if stumbled and route["tier"] != "strong":
        return Route(tier="strong", reason=f"escalated: {stumbled}", model=None)
    return route


async def choose_route(state: State, session: Session) -> Route:
    """The tier for the customer's message, by the domain's rules and the shop's budget."""
    turn, models = state["turn"], session.models
    choice = choose_tier(session.rules, turn["question"], models.has, state["memory"]["asked_by"])
    if turn["for_agent"] == "outcome":
        choice = Choice("cheap", "tells an outcome")
    elif not choice.risky and _is_still_open(session, state["memory"]["passed_up_at"]):
        choice = Choice("strong", "stays with a matter that was passed up", risky=True)
    if "routing" in session.settings.without:
        choice = ROUTING_OFF
    if choice.tier != "cheap" and not choice.risky and await models.near_limit(session.payer):
        return Route(tier="cheap", reason="the budget is nearly spent", model=None)
    return Route(tier=choice.tier, reason=choice.reason, model=None)


def _is_still_open(session: Session, passed_up_at: int | None) -> bool:
    """Whether a passed-up request is still open. An action, staff, thanks or a goodbye ends it."""
    if passed_up_at is None or passed_up_at < session.conversation.first:
        return False
    since = session.conversation.since(passed_up_at)
    said = [text_of(each) for each in since if each["role"] == "user"]
    marks = (each.get("meta", {}) for each in since)
    if len(said) > MOST_MESSAGES or any(m.get("status") in CLOSING or "staff" in m for m in marks):
        return False
    return not any(kind_of(session.rules, each) in ("thanks", "goodbye") for each in said)
