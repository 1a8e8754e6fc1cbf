"""The routes that need no token: the pages, their files and words, and a visitor's session."""

from mimetypes import guess_type
from pathlib import Path
from typing import Annotated, Any
from zlib import crc32

from fastapi import APIRouter, Query, Request, Response

from frugal.server import looks, visitors
from frugal.server.tokens import SHOP_NAME
from frugal.settings import SAMPLE_SHOP

_STATIC = Path(__file__).with_name("static")
FILES = {path.relative_to(_STATIC).as_posix(): path.read_bytes() for path in _STATIC.glob("*/*")}
# Logos and cards' pictures are on the shop's own hosts. Replies cannot hold pictures.
POLICY = "default-src 'self'; img-src * data:; base-uri 'none'; frame-ancestors "

Shop = Annotated[str, Query(pattern=SHOP_NAME)]

router = APIRouter()


def _file(request: Request, name: str, framed_by: str = "'none'") -> Response:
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
    return _file(request, "chat/index.html", " ".join(["'self'", *sites]))


@router.get("/desk")
async def desk(request: Request) -> Response:
    return _file(request, "desk/index.html")


@router.get("/widget.js")
async def widget(request: Request) -> Response:
    return _file(request, "chat/widget.js")


@router.get("/static/{folder}/{name}")
async def static(request: Request, folder: str, name: str) -> Response:
    return _file(request, f"{folder}/{name}")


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
    return {"token": await visitors.start_session(shop, domain, visitors.address_of(request))}
