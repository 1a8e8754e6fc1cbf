"""A trading assistant, on paper only."""

import tomllib
from collections.abc import AsyncIterator
from datetime import datetime
from pathlib import Path

from app.domains.trading.desk import stopped_at
from app.domains.trading.lookup import lookup
from app.domains.trading.tools import tools
from frugal import Demo, Domain, Session

HERE = Path(__file__).parent


async def trading_day(session: Session) -> AsyncIterator[str]:
    for time, messages in tomllib.loads((HERE / "demo.toml").read_text("utf-8")).items():
        stopped_at[session.db] = datetime.fromisoformat(f"2026-03-02T{time}Z").timestamp()
        for message in messages:
            yield message


domain = Domain(
    prompt=(HERE / "prompt.md").read_text("utf-8-sig"),
    tools=tools,
    rules=[HERE / "rules.toml"],
    lookup=lookup,
    demo=Demo("A day of paper trading", trading_day),
)
