"""Sessions for people who have not signed in. Anyone can ask for one, so each limit here is a
bound on what strangers can make the shop pay."""

import hmac
import secrets
from contextlib import suppress
from ipaddress import IPv6Address, IPv6Network

from starlette.exceptions import HTTPException
from starlette.requests import Request

from frugal.server import bodies, domains, looks, rate, tokens
from frugal.server.auth import SECRET
from frugal.server.hosting import db, kits, settings
from frugal.server.rate import DAY, HOUR, MINUTE, Limit
from frugal.server.tokens import Claims
from frugal.session import VISITOR

LONGEST_MESSAGE = min(2000, settings.max_message_chars)
SESSION_SECONDS = 30 * DAY
SESSIONS_AN_HOUR = 30  # from one address
MESSAGES_A_MINUTE, MESSAGES_A_DAY = 10, 100  # of one visitor
SHARES = 4  # one address may use a quarter of a shop's allowance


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
    await require_allowed(shop, domain)
    await db.run(rate.count, [Limit(f"address {address}", SESSIONS_AN_HOUR, HOUR, "sessions")])
    await db.run(rate.prune)
    claims = Claims(shop=shop, customer=VISITOR + secrets.token_hex(16), domain=domain)
    return tokens.issue(SECRET, claims, SESSION_SECONDS)


def limits(who: Claims, request: bodies.Body, is_handed_off: bool) -> list[Limit]:
    """Messages for staff have an allowance of their own, so a hand-off goes through when the
    agent's is used up. A request in words that the rules miss is refused, and the page then
    offers a button."""
    domain, name = who.domain or domains.DEFAULT, f"{who.shop}/{who.customer}"
    if not isinstance(request, bodies.Start):
        return [Limit(name, MESSAGES_A_MINUTE, MINUTE), Limit(name, MESSAGES_A_DAY, DAY)]
    most, kind = looks.page_of(who.shop, domain).visitor_messages_a_day, "visitors"
    asks = [
        m.is_hand_off or kits[domain].rules.says("wants_person", m.text) for m in request.messages
    ]
    if is_handed_off or (asks and all(asks)):
        most, kind = max(most, SHARES * MESSAGES_A_DAY), "for staff"
    return [
        Limit(name, MESSAGES_A_MINUTE, MINUTE),
        Limit(f"{kind} {name}", MESSAGES_A_DAY, DAY),
        Limit(f"{kind} {who.shop} {who.address}", max(1, most // SHARES), DAY),
        Limit(f"{kind} {who.shop}", most, DAY),
    ]


async def require_allowed(shop: str, domain: str) -> None:
    if not await are_allowed(shop, domain):
        raise HTTPException(401, "This shop takes no visitors. Sign in first.")
