"""What a server does between requests: it indexes what was said, and deletes idle threads."""

import asyncio
import logging
import re
from collections.abc import Awaitable, Callable
from functools import partial

from starlette.types import ASGIApp

from frugal.conversations import retention, search
from frugal.server.bodies import UUID
from frugal.server.forget import delete_on_server
from frugal.server.hosting import db, settings

log = logging.getLogger(__name__)


def start(app: ASGIApp) -> list[asyncio.Task[None]]:
    async def is_ours(_shop: str, thread: str) -> bool:
        return bool(re.fullmatch(UUID, thread))  # the terminal's threads have other names

    async def index() -> None:
        while await db.run(search.catch_up):
            await asyncio.sleep(0.02)  # SQLite has one writer, and turns go first

    delete = partial(delete_on_server, app, settings.home)
    expire = partial(retention.expire, db, settings, delete, is_ours)
    return [asyncio.create_task(_repeat(*each)) for each in ((index, 10), (expire, 3600))]


async def _repeat(work: Callable[[], Awaitable[object]], seconds: int) -> None:
    await asyncio.sleep(10)  # until the server answers
    while True:
        try:
            await work()
        except Exception:
            log.exception("Upkeep failed. The next try is in %d seconds.", seconds)
        await asyncio.sleep(seconds)
