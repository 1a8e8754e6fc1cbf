"""`frugal token`: a signed token for the server."""

import os
from typing import Annotated, Literal

import typer

from frugal.cli.options import Customer, Shop
from frugal.cli.output import note
from frugal.domain import Domain
from frugal.secret import load_secret
from frugal.server import tokens
from frugal.settings import SAMPLE_SHOP, load_settings

Role = Literal["customer", "staff", "metrics"]


def token(
    shop: Shop = "sample",
    customer: Customer = None,
    role: Annotated[Role, typer.Option(help="What it may do.")] = "customer",
    name: Annotated[str, typer.Option(help="Of a member of staff, for the record.")] = "staff",
    domain: Annotated[str | None, typer.Option(help="To use, if not the shop's own.")] = None,
    hours: Annotated[float, typer.Option(min=0, max=87_600, help="How long it lasts.")] = 12,
) -> None:
    """Issue a token for the server and its pages."""
    secret = load_secret(load_settings().home)
    if role == "customer" and shop == SAMPLE_SHOP and customer is None:
        customer = Domain.sample_customer
    claims = {"shop": shop, "customer": customer, "role": role, "name": name, "domain": domain}
    print(tokens.issue(secret, tokens.claims_of(claims), hours * 3600))
    if not os.getenv("FRUGAL_SECRET"):
        note("FRUGAL_SECRET is not set, so this token works only with `frugal serve`.")
