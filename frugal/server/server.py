"""The custom app that langgraph.json names: the pages, their routes, and the upkeep between
requests. The server adds its own routes to it."""

import asyncio
import gc
import logging
import os
import re
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import partial
from mimetypes import guess_type
from pathlib import Path
from zlib import crc32

from fastapi import FastAPI, Request, Response
from fastapi.responses import JSONResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from frugal.conversations import retention, search
from frugal.errors import FrugalError
from frugal.locales.identify import language_of
from frugal.server import aegra, auth, bodies, chat_api, desk_api, forget, gate, hosting, tokens
from frugal.settings import SAMPLE_SHOP
from frugal.storage import limits

log = logging.getLogger(__name__)

_STATIC = Path(__file__).with_name("static")
FILES = {path.relative_to(_STATIC).as_posix(): path.read_bytes() for path in _STATIC.glob("*/*")}
ENTRANCES = {"/chat": "chat/index.html", "/desk": "desk/index.html", "/widget.js": "chat/widget.js"}
# Logos and cards' pictures are on the shop's own hosts. Replies cannot hold pictures.
POLICY = "default-src 'self'; img-src * data:; base-uri 'none'; frame-ancestors "


@asynccontextmanager
async def lifespan(_app: FastAPI) -> AsyncIterator[None]:
    for kit in hosting.kits.values():
        await asyncio.to_thread(kit.prepare, SAMPLE_SHOP)
    # Its first use loads a model from disk, which `langgraph dev` forbids in the event loop.
    await asyncio.to_thread(language_of, "the server is starting", "en")
    tasks = [asyncio.create_task(_repeat(_index, 60)), asyncio.create_task(_repeat(_expire, 3600))]
    if hosting.is_dev:
        forget.mend_dev_server()
        token = tokens.issue(hosting.SECRET, auth.DEMO, limits.DAY)
        link = f"{os.environ['LANGGRAPH_API_URL']}/chat#token={token}"
        await asyncio.to_thread(print, f"\nOpen the demo: {link}\n", flush=True)
    if hosting.is_aegra:
        aegra.mend_streams()
        tasks.append(asyncio.create_task(_repeat(aegra.drop_dead_connections, 2)))
    logging.getLogger("httpx2").setLevel(logging.WARNING)  # the ledger lists each model call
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
        return bool(re.fullmatch(bodies.UUID, thread))  # the terminal's threads have other names

    await hosting.db.run(limits.prune)
    delete = partial(forget.delete_on_server, app, hosting.settings.home)
    await retention.expire(hosting.db, hosting.settings, delete, is_ours)


async def _repeat(work: Callable[[], Awaitable[object]], seconds: int) -> None:
    await asyncio.sleep(min(seconds, 10))  # until the server answers
    while True:
        try:
            await work()
        except Exception:
            log.exception("Upkeep failed. The next try is in %d seconds.", seconds)
        await asyncio.sleep(seconds)


app = FastAPI(lifespan=lifespan, openapi_url=None)
app.add_middleware(gate.Gate)
app.add_exception_handler(FrugalError, gate.refuse)
app.add_exception_handler(limits.OverLimit, gate.refuse)
app.include_router(chat_api.router)
app.include_router(desk_api.router)


def _file(request: Request, framed_by: str) -> Response:
    name = ENTRANCES.get(path := request.url.path) or path.removeprefix("/static/")
    if name not in FILES:
        return Response(status_code=404)
    headers = {
        "content-security-policy": POLICY + framed_by,
        "x-content-type-options": "nosniff",
        "referrer-policy": "no-referrer",
        "cache-control": "no-cache",
        "etag": f'"{crc32(FILES[name] + framed_by.encode()):x}"',
    }
    if request.headers.get("if-none-match") == headers["etag"]:
        return Response(None, 304, headers)
    return Response(FILES[name], 200, headers, guess_type(name)[0])


@app.get("/chat")
async def chat(
    request: Request, domain: chat_api.Domain, shop: chat_api.Shop = SAMPLE_SHOP
) -> Response:
    return _file(request, " ".join(["'self'", *hosting.page_of(shop, domain).sites]))


@app.get("/desk")
@app.get("/widget.js")
@app.get("/static/{folder}/{name}")
async def static(request: Request) -> Response:
    return _file(request, "'none'")


@app.get("/api/metrics")
def counters() -> Response:
    return Response(generate_latest(), media_type=CONTENT_TYPE_LATEST)


@app.get("/healthz")
async def health() -> Response:
    is_up = await hosting.is_database_up()
    return JSONResponse({"ok": is_up}, 200 if is_up else 503)
