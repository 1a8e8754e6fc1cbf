"""Hold the hard window. New tool results were shrunk as `compress` took them in to size them."""

from app.core.session import Session
from app.core.state import State
from nodes.common import Step, go


async def truncate(state: State, session: Session) -> Step:
    if "context" not in state:
        return go("compress")  # resumed after a crash
    engine = session.kit.engine(session.who.shop)
    return go("router", context=engine.truncate(state["context"], []))
