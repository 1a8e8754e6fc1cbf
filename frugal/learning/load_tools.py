"""The tool with which a model asks for schemas that were held back."""

from difflib import get_close_matches

from frugal.errors import BadCall
from frugal.learning.schemas import LOADED
from frugal.session import Session
from frugal.tools.registry import Registry, built_in


async def load_tools(session: Session, names: list[str]) -> str:
    """The call itself, in the transcript, is what makes the next request offer them."""
    if unknown := [name for name in names if name not in session.tools]:
        nearest = ", ".join(get_close_matches(unknown[0], session.tools, n=5, cutoff=0))
        raise BadCall(f"There is no such tool: {', '.join(unknown)}. The nearest are: {nearest}.")
    return LOADED


tools = Registry(load_tools=built_in(load_tools))
