"""Choose the turn's model, once, and say why."""

from frugal.graph.state import State, Update
from frugal.session import Session
from frugal.turn.routing import choose_route


async def router(state: State, session: Session) -> Update:
    return {"route": await choose_route(state, session)}
