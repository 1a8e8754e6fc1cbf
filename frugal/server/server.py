"""The custom app that langgraph.json names, with the upkeep that it does between requests.
The server adds its own routes to it."""

import asyncio
import gc
import logging
import os
import re
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import partial

import sqlalchemy as sa
from fastapi import FastAPI, Response
from fastapi.responses import JSONResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from frugal.conversations import retention, search
from frugal.errors import FrugalError
from frugal.locales.identify import language_of
from frugal.server import aegra, chat_api, desk_api, forget, hosting, metrics, pages, tokens
from frugal.server.auth import DEMO, SECRET
from frugal.server.bodies import UUID
from frugal.server.gate import Gate, refuse
from frugal.settings import SAMPLE_SHOP
from frugal.storage import limits

log = logging.getLogger(__name__)


@asynccontextmanager
async def lifespan(_app: FastAPI) -> AsyncIterator[None]:
    for kit in hosting.kits.values():
        await asyncio.to_thread(kit.prepare, SAMPLE_SHOP)
    # Its first use loads a model from disk, which `langgraph dev` forbids in the event loop.
    await asyncio.to_thread(language_of, "the server is starting", "en")
    if hosting.is_dev:
        forget.mend_dev_server()
        link = f"{os.environ['LANGGRAPH_API_URL']}/chat#token={tokens.issue(SECRET, DEMO, 86_400)}"
        await asyncio.to_thread(print, f"\nOpen the demo: {link}\n", flush=True)
    tasks = [asyncio.create_task(_repeat(*each)) for each in ((_index, 10), (_expire, 3600))]
    if hosting.is_aegra:
        aegra.mend_streams()
        tasks.append(asyncio.create_task(aegra.drop_dead_connections()))
    # Otherwise a tenth of the time goes on searching the loaded libraries for garbage.
    gc.freeze()
    gc.set_threshold(10_000)
    yield
    for task in tasks:
        task.cancel()


async def _index() -> None:
    while await hosting.db.run(search.catch_up):
        await asyncio.sleep(0.02)  # SQLite has one writer, and turns go first


async def _expire() -> None:
    async def is_ours(_shop: str, thread: str) -> bool:
        return bool(re.fullmatch(UUID, thread))  # the terminal's threads have other names

    await hosting.db.run(limits.prune)
    delete = partial(forget.delete_on_server, app, hosting.settings.home)
    await retention.expire(hosting.db, hosting.settings, delete, is_ours)


async def _repeat(work: Callable[[], Awaitable[object]], seconds: int) -> None:
    await asyncio.sleep(10)  # until the server answers
    while True:
        try:
            await work()
        except Exception:
            log.exception("Upkeep failed. The next try is in %d seconds.", seconds)
        await asyncio.sleep(seconds)


app = FastAPI(lifespan=lifespan, openapi_url=None)
app.add_middleware(Gate)
for refusal in FrugalError, limits.OverLimit:
    app.add_exception_handler(refusal, refuse)
for routes in pages, chat_api, desk_api:
    app.include_router(routes.router)


@app.get("/api/metrics")
async def counters() -> Response:
    return Response(generate_latest(metrics.registry), media_type=CONTENT_TYPE_LATEST)


@app.get("/healthz")
async def health() -> Response:
    try:
        await asyncio.wait_for(hosting.db.run(sa.Connection.exec_driver_sql, "SELECT 1"), 5)
    except (sa.exc.SQLAlchemyError, TimeoutError):
        return JSONResponse({"ok": False}, 503)
    return JSONResponse({"ok": True})
