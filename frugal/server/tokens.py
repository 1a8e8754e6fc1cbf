"""Signed, expiring tokens: JWT with HS256, so that a shop's backend can issue them itself."""

import time
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

import jwt
from pydantic import BaseModel, Field, model_validator

from frugal.errors import FrugalError
from frugal.session import VISITOR
from frugal.settings.base import validated

AUDIENCE = "frugal"
SHOP_NAME = r"^[^\x00-\x1f/]{1,200}$"

Name = Annotated[str, Field(pattern=r"^[^\x00-\x1f]{1,200}$")]


class Claims(BaseModel):
    shop: Annotated[str, Field(pattern=SHOP_NAME)]
    customer: Name | None = None
    role: Literal["customer", "staff", "metrics"] = "customer"
    name: Name = "staff"  # for the audit trail
    domain: Name | None = None  # the only one that it may use; by default, the shop's own
    owner: str | None = None  # set by the gate, when the threads in reach are someone else's
    address: str | None = None  # set by the gate: a digest of where a visitor calls from

    @model_validator(mode="after")
    def _named(self) -> Self:
        if self.role == "customer" and self.customer is None:
            raise ValueError("a customer's token needs a customer")
        return self

    @property
    def identity(self) -> str:
        """The owner of threads and runs, as the server knows it."""
        return self.owner or f"{self.shop}/{self.customer or ''}"

    @property
    def is_visitor(self) -> bool:
        return (self.customer or "").startswith(VISITOR)

    def may_reach(self, thread: Mapping[str, Any]) -> bool:
        """Of a thread in their shop. A visitor keeps the one in which a tool signed them in."""
        names = thread["customer"], thread["visitor"] or thread["customer"]
        return self.role == "staff" or self.customer in names


def claims_of(values: object) -> Claims:
    return validated(Claims, values, "The token is not usable: ")


def issue(secret: str, claims: Claims, seconds: float) -> str:
    timing = {"aud": AUDIENCE, "exp": int(time.time() + seconds)}
    return jwt.encode(claims.model_dump(exclude_none=True) | timing, secret, "HS256")


def in_headers(headers: Mapping[str, str]) -> str:
    """Agent Chat UI has a field for an API key only, and the SDK puts LangSmith's key there."""
    key = headers.get("x-api-key", "")
    bearer = headers.get("authorization", "").rpartition(" ")[2]
    return bearer or (key if key.startswith("eyJ") else "")


def verify(secret: str, token: str) -> Claims:
    try:
        values = jwt.decode(token, secret, ["HS256"], {"require": ["exp"]}, audience=AUDIENCE)
    except jwt.ExpiredSignatureError:
        raise FrugalError("The token has expired. Get a new one.") from None
    except jwt.InvalidTokenError:
        raise FrugalError("Send a valid token as `Authorization: Bearer TOKEN`.") from None
    return claims_of(values)
