"""The routes that need no token: the pages, their files and words, and a visitor's session."""

import secrets
from mimetypes import guess_type
from pathlib import Path
from typing import Annotated, Any
from zlib import crc32

from fastapi import APIRouter, Depends, HTTPException, Query, Request, Response

from frugal.server import domains, tokens, visitors
from frugal.server.auth import SECRET
from frugal.server.hosting import any_kit, db, kits, settings
from frugal.session import VISITOR
from frugal.settings import SAMPLE_SHOP
from frugal.storage import limits

_STATIC = Path(__file__).with_name("static")
FILES = {path.relative_to(_STATIC).as_posix(): path.read_bytes() for path in _STATIC.glob("*/*")}
ENTRANCES = {"/chat": "chat/index.html", "/desk": "desk/index.html", "/widget.js": "chat/widget.js"}
SESSION_SECONDS, SESSIONS_AN_HOUR = 30 * limits.DAY, 30  # of a visitor; from one address
# Logos and cards' pictures are on the shop's own hosts. Replies cannot hold pictures.
POLICY = "default-src 'self'; img-src * data:; base-uri 'none'; frame-ancestors "

router = APIRouter()
Shop = Annotated[str, Query(pattern=tokens.SHOP_NAME)]


async def _domain(shop: Shop = SAMPLE_SHOP, graph: str | None = None) -> str:
    """The domain that `?graph=` names, or else the shop's own."""
    return (graph and domains.resolve(graph)[1]) or (await domains.of_shop(shop))[0]


Domain = Annotated[str, Depends(_domain)]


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
async def chat(request: Request, domain: Domain, shop: Shop = SAMPLE_SHOP) -> Response:
    return _file(request, " ".join(["'self'", *visitors.page_of(shop, domain).sites]))


@router.get("/desk")
@router.get("/widget.js")
@router.get("/static/{folder}/{name}")
async def static(request: Request) -> Response:
    return _file(request, "'none'")


@router.get("/api/words")
async def words(language: str = "en") -> Any:
    """The pages' words, in the nearest language that has a file."""
    locales = any_kit.rules.locales
    best = locales.best(language)
    reasons: dict[str, str] = {}  # the desk shows every domain's
    for kit in kits.values():
        reasons |= kit.rules.locales.page(best).get("reasons", {})
    table = locales.page(best) | {"reasons": reasons}
    return {"language": best, "languages": locales.languages, "words": table}


@router.get("/api/page")
async def look(domain: Domain, shop: Shop = SAMPLE_SHOP, language: str = "en") -> Any:
    page, locales = visitors.page_of(shop, domain), kits.get(domain, any_kit).rules.locales
    usual = locales.page(locales.best(language))

    def in_language(given: Any, default: Any) -> Any:
        if not isinstance(given, dict):
            return default if given is None else given
        wanted = language, language.partition("-")[0], settings.shop(shop).language, *given
        return next((given[each] for each in wanted if each in given), default)

    samples = usual.get("sample_suggestions", []) if shop == SAMPLE_SHOP else []
    return page.model_dump(include={"logo", "colour", "sign_in_url"}) | {
        "domain": domain,
        "title": in_language(page.title, usual["title"]),
        "greeting": in_language(page.greeting, usual["greeting"]),
        "suggestions": in_language(page.suggestions, samples),
        "visitors": await visitors.are_allowed(shop, domain),
    }


@router.post("/api/visit")
async def visit(request: Request, domain: Domain, shop: Shop = SAMPLE_SHOP) -> Any:
    if not await visitors.are_allowed(shop, domain):
        raise HTTPException(401, visitors.CLOSED)
    address = f"address {visitors.address_of(request)}"
    await db.run(limits.count, [limits.Limit(address, SESSIONS_AN_HOUR, limits.HOUR, "sessions")])
    claims = tokens.Claims(shop=shop, customer=VISITOR + secrets.token_hex(16), domain=domain)
    return {"token": tokens.issue(SECRET, claims, SESSION_SECONDS)}
