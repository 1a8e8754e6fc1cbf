"""frugal-agent's public names. docs/api.md has a line for each.

Each is imported when it is first used, so that `frugal --help` does not wait for LangGraph.
"""

import ast
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from frugal.cache.cache import Scope as Scope
    from frugal.cost.meter import totals as totals
    from frugal.domain import Answer as Answer
    from frugal.domain import Demo as Demo
    from frugal.domain import Domain as Domain
    from frugal.domain import SideQuestion as SideQuestion
    from frugal.errors import BadCall as BadCall
    from frugal.errors import FrugalError as FrugalError
    from frugal.errors import ToolError as ToolError
    from frugal.graph.state import Graph as Graph
    from frugal.graph.state import Route as Route
    from frugal.graph.state import State as State
    from frugal.graph.state import Update as Update
    from frugal.kit import Kit as Kit
    from frugal.messages import Message as Message
    from frugal.messages import text_of as text_of
    from frugal.messages import to_json as to_json
    from frugal.messages import tool_call as tool_call
    from frugal.models.errors import BadOutput as BadOutput
    from frugal.models.errors import ModelError as ModelError
    from frugal.models.errors import OverBudget as OverBudget
    from frugal.session import Identity as Identity
    from frugal.session import Session as Session
    from frugal.settings import Settings as Settings
    from frugal.settings import load_settings as load_settings
    from frugal.storage.conversation import Conversation as Conversation
    from frugal.storage.database import Database as Database
    from frugal.storage.database import metadata as metadata
    from frugal.tools.plan import Plan as Plan
    from frugal.tools.registry import Registry as Registry
    from frugal.turn.builder import AgentGraph as AgentGraph
    from frugal.turn.local import open_agent as open_agent
    from frugal.turn.replies import answer_by_code as answer_by_code
    from frugal.turn.routing import choose_route as choose_route
    from frugal.turn.routing import route_in_loop as route_in_loop
    from frugal.turn.routing import tier_of as tier_of
    from frugal.turn.run import Run as Run
    from frugal.turn.step import Step as Step

# The imports above are the one list of names. They are read from this file, and not run.
_MODULE_OF = {
    each.name: str(line.module)
    for line in ast.walk(ast.parse(Path(__file__).read_bytes()))
    if isinstance(line, ast.ImportFrom)
    for each in line.names
    if each.asname
}
__all__ = sorted(_MODULE_OF)

if not TYPE_CHECKING:  # or a type checker would accept any name

    def __getattr__(name: str) -> Any:
        if name not in _MODULE_OF:
            raise AttributeError(f"frugal has no public name {name!r}. See docs/api.md.")
        return getattr(import_module(_MODULE_OF[name]), name)
