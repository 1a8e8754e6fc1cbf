"""Take new messages into the view, shrinking tool results once, and hold the hard window."""

from app.core.session import Session
from app.core.state import State
from nodes.common import Step, arrivals, go


async def truncate(state: State, session: Session) -> Step:
    new = await arrivals(session, state["context"]["seen"])
    context = session.kit.engine(session.who.shop).truncate(state["context"], new)
    return go("router", context=context)
