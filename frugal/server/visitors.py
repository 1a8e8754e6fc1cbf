"""Sessions for people who have not signed in. Anyone can ask for one, so each limit here is a
bound on what strangers can make the shop pay."""

import hmac
import secrets
from contextlib import suppress
from ipaddress import IPv6Address, IPv6Network

from starlette.exceptions import HTTPException
from starlette.requests import Request

from frugal.server import domains, looks, rate, tokens
from frugal.server.auth import SECRET
from frugal.server.hosting import db, settings
from frugal.server.rate import DAY, HOUR, MINUTE, Limit
from frugal.server.tokens import Claims
from frugal.session import VISITOR

LONGEST_MESSAGE = min(2000, settings.max_message_chars)
SESSION_SECONDS = 30 * DAY
SESSIONS_AN_HOUR = 30  # from one address
MESSAGES_A_MINUTE, MESSAGES_A_DAY = 10, 100  # of one visitor


def is_visitor(who: Claims) -> bool:
    return (who.customer or "").startswith(VISITOR)


def address_of(request: Request) -> str:
    """A digest, since a server stores it with each run. One IPv6 subscriber has a whole /64."""
    host = request.client.host if request.client else ""
    with suppress(ValueError):
        host = str(IPv6Address(host).ipv4_mapped or IPv6Network((host, 64), strict=False))
    return hmac.digest(SECRET.encode(), f"address {host}".encode(), "sha256").hex()[:32]


def longest_message(who: Claims) -> int:
    return LONGEST_MESSAGE if is_visitor(who) else settings.max_message_chars


async def are_allowed(shop: str, domain: str) -> bool:
    # A domain's setting must not open every made-up shop name, each with limits of its own.
    is_known = shop in settings.shops or shop == domain
    is_open = is_known and looks.page_of(shop, domain).visitors
    return is_open and domain in await domains.of_shop(shop)


async def start_session(shop: str, domain: str, address: str) -> str:
    await _require_allowed(shop, domain)
    await db.run(rate.count, [Limit(f"address {address}", SESSIONS_AN_HOUR, HOUR, "sessions")])
    await db.run(rate.prune)
    claims = Claims(shop=shop, customer=VISITOR + secrets.token_hex(16), domain=domain)
    return tokens.issue(SECRET, claims, SESSION_SECONDS)


async def limits(who: Claims, starts_run: bool) -> list[Limit]:
    domain = who.domain or domains.DEFAULT
    await _require_allowed(who.shop, domain)
    own = [
        Limit(who.identity, MESSAGES_A_MINUTE, MINUTE),
        Limit(who.identity, MESSAGES_A_DAY, DAY),
    ]
    most = looks.page_of(who.shop, domain).visitor_messages_a_day
    return [*own, Limit(f"visitors {who.shop}", most, DAY)] if starts_run else own


async def _require_allowed(shop: str, domain: str) -> None:
    if not await are_allowed(shop, domain):
        raise HTTPException(401, "This shop takes no visitors. Sign in first.")
