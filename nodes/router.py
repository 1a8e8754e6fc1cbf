"""Choose the turn's model, and say why. It runs first, as later nodes use that model's prices."""

from frugal import Session, State, Update, choose_route, route_in_loop


async def router(state: State, session: Session) -> Update:
    if state["turn"]["steps"]:
        return {"route": route_in_loop(state)}
    # Rules of your own go here, as in {"route": Route(tier="strong", reason="VIP", model=None)}.
    return {"route": await choose_route(state, session)}
