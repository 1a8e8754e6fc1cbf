"""A trading assistant, on paper only."""

from pathlib import Path

from app.domains.trading.demo import demo
from app.domains.trading.lookup import lookup
from app.domains.trading.tools import tools
from frugal import Domain

HERE = Path(__file__).parent

domain = Domain(
    prompt=(HERE / "prompt.md").read_text("utf-8-sig"),
    tools=tools,
    rules=[HERE / "rules.toml"],
    lookup=lookup,
    demo=demo,
)
