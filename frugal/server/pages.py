"""The routes that need no token: the pages, their files and words, and a visitor's session."""

import secrets
from mimetypes import guess_type
from pathlib import Path
from typing import Annotated, Any
from zlib import crc32

from fastapi import APIRouter, HTTPException, Query, Request, Response

from frugal.server import looks, tokens, visitors
from frugal.server.auth import SECRET
from frugal.server.hosting import db
from frugal.session import VISITOR
from frugal.settings import SAMPLE_SHOP
from frugal.storage import limits

_STATIC = Path(__file__).with_name("static")
FILES = {path.relative_to(_STATIC).as_posix(): path.read_bytes() for path in _STATIC.glob("*/*")}
ENTRANCES = {"/chat": "chat/index.html", "/desk": "desk/index.html", "/widget.js": "chat/widget.js"}
SESSION_SECONDS, SESSIONS_AN_HOUR = 30 * limits.DAY, 30  # of a visitor; from one address
# Logos and cards' pictures are on the shop's own hosts. Replies cannot hold pictures.
POLICY = "default-src 'self'; img-src * data:; base-uri 'none'; frame-ancestors "

Shop = Annotated[str, Query(pattern=tokens.SHOP_NAME)]

router = APIRouter()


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


@router.get("/chat")
async def chat(request: Request, shop: Shop = SAMPLE_SHOP, graph: str | None = None) -> Response:
    sites = looks.page_of(shop, await looks.domain_of_page(shop, graph)).sites
    return _file(request, " ".join(["'self'", *sites]))


@router.get("/desk")
@router.get("/widget.js")
@router.get("/static/{folder}/{name}")
async def static(request: Request) -> Response:
    return _file(request, "'none'")


@router.get("/api/words")
async def words(language: str = "en") -> Any:
    return looks.words(language)


@router.get("/api/page")
async def page(shop: Shop = SAMPLE_SHOP, graph: str | None = None, language: str = "en") -> Any:
    domain = await looks.domain_of_page(shop, graph)
    allowed = await visitors.are_allowed(shop, domain)
    return looks.look(shop, domain, language) | {"visitors": allowed}


@router.post("/api/visit")
async def visit(request: Request, shop: Shop = SAMPLE_SHOP, graph: str | None = None) -> Any:
    domain = await looks.domain_of_page(shop, graph)
    if not await visitors.are_allowed(shop, domain):
        raise HTTPException(401, visitors.CLOSED)
    address = f"address {visitors.address_of(request)}"
    await db.run(limits.count, [limits.Limit(address, SESSIONS_AN_HOUR, limits.HOUR, "sessions")])
    await db.run(limits.prune)
    claims = tokens.Claims(shop=shop, customer=VISITOR + secrets.token_hex(16), domain=domain)
    return {"token": tokens.issue(SECRET, claims, SESSION_SECONDS)}
