"""On `langgraph dev` with no FRUGAL_SECRET, a request from this machine needs no token."""

import os
import re

from starlette.requests import HTTPConnection

from frugal.server import hosting, tokens
from frugal.server.tokens import Claims
from frugal.settings import SAMPLE_SHOP
from frugal.turn.run import DEVELOPER

DEMO = Claims(shop=SAMPLE_SHOP, customer=hosting.any_kit.domain.sample_customer, role="staff")
CLAIMS = DEMO.model_copy(update={"owner": DEVELOPER})

_IS_OPEN = hosting.is_dev and not os.getenv("FRUGAL_SECRET")
_LOOPBACK = r"(localhost|127\.0\.0\.1|\[?::1\]?)(:\d+)?"
_TRUSTED_PAGE = rf"https?://{_LOOPBACK}|https://(\w+\.)?smith\.langchain\.com"


def is_calling(request: HTTPConnection) -> bool:
    """From this machine, not through a tunnel or proxy, and not from some other site's page."""
    headers = request.headers
    return bool(
        _IS_OPEN
        and (not tokens.in_headers(headers) or headers.get("x-auth-scheme") == "langsmith")
        and request.client
        and re.fullmatch(_LOOPBACK, request.client.host)
        and re.fullmatch(_LOOPBACK, headers.get("host", ""))
        and re.fullmatch(_TRUSTED_PAGE, headers.get("origin", "http://localhost"))
        and "x-forwarded-for" not in headers
    )
