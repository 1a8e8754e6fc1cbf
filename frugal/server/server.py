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

from fastapi import FastAPI, Response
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
# The pages name their files under this version, so a browser fetches each only once a release.
VERSION = f"{crc32(b''.join(FILES[name] for name in sorted(FILES))):x}"
for _page in "chat/index.html", "desk/index.html":
    FILES[_page] = FILES[_page].replace(b'"static/', f'"static/{VERSION}/'.encode())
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
    delete = partial(forget.delete_on_server, app, hosting.settings)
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


def _file(name: str, framed_by: str = "'none'", caching: str = "no-cache") -> Response:
    if name not in FILES:
        return Response(status_code=404)
    headers = {
        "content-security-policy": POLICY + framed_by,
        "x-content-type-options": "nosniff",
        "referrer-policy": "no-referrer",
        "cache-control": caching,
    }
    return Response(FILES[name], 200, headers, guess_type(name)[0])


@app.get("/chat")
async def chat(domain: chat_api.Domain, shop: chat_api.Shop = SAMPLE_SHOP) -> Response:
    return _file("chat/index.html", " ".join(["'self'", *hosting.page_of(shop, domain).sites]))


@app.get("/desk")
async def desk() -> Response:
    return _file("desk/index.html")


@app.get("/widget.js")
async def widget() -> Response:
    return _file("chat/widget.js")


@app.get("/static/{version}/{name:path}")
async def static(version: str, name: str) -> Response:
    # During an upgrade, another instance's page may ask for a version that is not this one.
    return _file(name, caching="max-age=31536000, immutable" if version == VERSION else "no-store")


@app.get("/api/metrics")
def counters() -> Response:
    return Response(generate_latest(), media_type=CONTENT_TYPE_LATEST)


@app.get("/healthz")
async def health() -> Response:
    is_up = await hosting.is_database_up()
    return JSONResponse({"ok": is_up}, 200 if is_up else 503)
