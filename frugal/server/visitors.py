"""Who may chat without signing in, and how much any caller may ask. Anyone can become a visitor,
so their limits are a bound on what strangers can make the shop pay."""

import hmac
import os
from contextlib import suppress
from ipaddress import IPv6Address, IPv6Network

from starlette.requests import Request

from frugal.errors import FrugalError
from frugal.server import bodies, domains
from frugal.server.auth import SECRET
from frugal.server.hosting import kits, settings
from frugal.server.tokens import Claims
from frugal.session import VISITOR
from frugal.settings.shop import PageSettings
from frugal.storage.limits import DAY, MINUTE, Limit

CUSTOMER_MESSAGES_A_MINUTE = os.getenv("FRUGAL_RATE_LIMIT") or "60"
if not CUSTOMER_MESSAGES_A_MINUTE.isdecimal():
    raise FrugalError("FRUGAL_RATE_LIMIT must be a whole number of messages a minute.")
MESSAGES_A_MINUTE, MESSAGES_A_DAY, LONGEST_MESSAGE = 10, 100, 2000  # of one visitor
SHARES = 4  # one address may use a quarter of a shop's allowance
CLOSED = "This shop takes no visitors. Sign in first."


def is_visitor(who: Claims) -> bool:
    return (who.customer or "").startswith(VISITOR)


def page_of(shop: str, domain: str) -> PageSettings:
    """The shop's settings over its domain's."""
    own = settings.shop(shop).page.model_dump(exclude_unset=True)
    return settings.domain(domain).page.model_copy(update=own)


async def are_allowed(shop: str, domain: str) -> bool:
    # A domain's setting must not open every made-up shop name, each with limits of its own.
    is_known = shop in settings.shops or shop == domain
    is_open = is_known and page_of(shop, domain).visitors
    return is_open and domain in await domains.of_shop(shop)


def address_of(request: Request) -> str:
    """A digest, since a server stores it with each run. One IPv6 subscriber has a whole /64."""
    host = request.client.host if request.client else ""
    with suppress(ValueError):
        host = str(IPv6Address(host).ipv4_mapped or IPv6Network((host, 64), strict=False))
    return hmac.digest(SECRET.encode(), f"address {host}".encode(), "sha256").hex()[:32]


def longest_message(who: Claims) -> int:
    longest = settings.max_message_chars
    return min(LONGEST_MESSAGE, longest) if is_visitor(who) else longest


def limits_of(who: Claims, request: bodies.Body, is_handed_off: bool) -> list[Limit]:
    """Messages for staff have an allowance of their own, so a hand-off goes through when the
    agent's is used up. If the rules miss a request in words, the page offers a button."""
    domain, name = who.domain or domains.DEFAULT, f"{who.shop}/{who.customer}"
    if not is_visitor(who):
        return [Limit(name, int(CUSTOMER_MESSAGES_A_MINUTE), MINUTE)]
    if not isinstance(request, bodies.Start):  # a new thread
        return [Limit(name, MESSAGES_A_MINUTE, MINUTE), Limit(name, MESSAGES_A_DAY, DAY)]
    most, kind = page_of(who.shop, domain).visitor_messages_a_day, "visitors"
    says, messages = kits[domain].rules.says, request.input.messages
    asks = [each.is_hand_off or says("wants_person", each.content) for each in messages]
    if is_handed_off or (asks and all(asks)):
        most, kind = max(most, SHARES * MESSAGES_A_DAY), "for staff"
    return [
        Limit(name, MESSAGES_A_MINUTE, MINUTE),
        Limit(f"{kind} {name}", MESSAGES_A_DAY, DAY),
        Limit(f"{kind} {who.shop} {who.address}", max(1, most // SHARES), DAY),
        Limit(f"{kind} {who.shop}", most, DAY),
    ]
