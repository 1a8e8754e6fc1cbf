"""Customer service for an online shop."""

from pathlib import Path

from app.domains.shop.backend import backend_for
from app.domains.shop.tools import tools
from frugal import Session
from frugal.shop.domain import shop_domain

HERE = Path(__file__).parent


async def snapshot(session: Session) -> str:
    """Cached answers are dropped when this changes."""
    return await backend_for(session.db, session.who.shop).version()


domain = shop_domain(
    prompt=(HERE / "prompt.md").read_text("utf-8-sig"),
    tools=tools,
    rules=[HERE / "rules.toml"],
    snapshot=snapshot,
)
