"""What one server process hosts: a kit for each domain, and which of them a shop may use."""

import asyncio
import os
import sys
import uuid

import sqlalchemy as sa
from starlette.exceptions import HTTPException

from frugal import project
from frugal.domain import domain_names
from frugal.errors import FrugalError
from frugal.kit import Kit
from frugal.settings import SAMPLE_SHOP, load_settings
from frugal.settings.shop import PageSettings
from frugal.storage.transcript import threads

is_aegra = "aegra_api" in sys.modules
# Any server that is not known to be `langgraph dev` counts as production.
is_dev = not is_aegra and os.getenv("LANGSMITH_LANGGRAPH_API_VARIANT") == "local_dev"

settings = load_settings()
kits = {name: Kit(settings, name) for name in domain_names(settings)}
any_kit = kits[min(kits)]
db = any_kit.db

if not is_dev:
    if not os.getenv("FRUGAL_SECRET"):
        raise FrugalError("A production server needs FRUGAL_SECRET. Try `openssl rand -hex 32`.")
    if any_kit.models.is_stand_in:
        raise FrugalError("The stand-in provider never serves customers. Set OPENAI_API_KEY.")
    if db.is_sqlite:
        raise FrugalError("Instances must share their data. Set FRUGAL_DATABASE_URL to PostgreSQL.")

SECRET = settings.secret()

# Each graph of langgraph.json, with the name that follows the colon in its path.
_GRAPHS = {
    graph: project.target_of(spec)
    for graph, spec in project.server_config(project.folder(), list(kits))["graphs"].items()
}
_MAIN_GRAPH = "agent" if "agent" in _GRAPHS else next(iter(_GRAPHS))
MAIN_DOMAIN = _GRAPHS[_MAIN_GRAPH]
# Both servers give a graph's assistant the id uuid5(this, the graph's name).
_ASSISTANTS = uuid.UUID("6ba7b821-9dad-11d1-80b4-00c04fd430c8")
_BY_ID = {str(uuid.uuid5(_ASSISTANTS, graph)): graph for graph in [*_GRAPHS, *kits]}
_HAS_THREAD = sa.select(threads.c.domain).where(threads.c.shop == sa.bindparam("shop")).limit(1)
_DOMAINS_IN_USE = sa.select(
    *(_HAS_THREAD.filter_by(domain=name).scalar_subquery() for name in [MAIN_DOMAIN, *kits])
)


async def is_database_up() -> bool:
    try:
        await asyncio.wait_for(db.read(sa.Connection.exec_driver_sql, "SELECT 1"), 5)
    except (sa.exc.SQLAlchemyError, TimeoutError):
        return False
    return True


def graph_and_domain(assistant_id: str) -> tuple[str, str | None]:
    """The graph to run and its domain, if it has one. A domain that langgraph.json does not list
    runs on the main graph, which takes the domain from the claims that the gate signs."""
    graph = _BY_ID.get(assistant_id, assistant_id)
    if graph in _GRAPHS:
        return graph, _GRAPHS[graph] if _GRAPHS[graph] in kits else None
    if graph in kits:
        return _MAIN_GRAPH, graph
    raise HTTPException(404, f"There is no graph or domain {assistant_id[:100]!r}.")


async def domains_of(shop: str, claimed: str | None = None) -> list[str]:
    """The domains that a shop may use, the usual one first. `claimed` is its token's word."""
    if named := claimed or settings.shop(shop).domain:
        return [named]
    if shop == SAMPLE_SHOP:
        return [MAIN_DOMAIN, *kits]
    found = await db.read(lambda each: each.execute(_DOMAINS_IN_USE, {"shop": shop}).one())
    in_use = [name for name in found if name in kits]
    return [shop, *in_use] if shop in kits else in_use or [MAIN_DOMAIN]


def page_of(shop: str, domain: str) -> PageSettings:
    """The shop's settings over its domain's."""
    own = settings.shop(shop).page.model_dump(exclude_unset=True)
    return settings.domain(domain).page.model_copy(update=own)


async def takes_visitors(shop: str, domain: str) -> bool:
    # A domain's setting must not open every made-up shop name, each with limits of its own.
    is_known = shop in settings.shops or shop == domain
    return is_known and page_of(shop, domain).visitors and domain in await domains_of(shop)
