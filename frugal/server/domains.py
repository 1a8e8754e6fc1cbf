"""Which domain a graph serves, and which domains a shop may use."""

import uuid

import sqlalchemy as sa
from starlette.exceptions import HTTPException

from frugal import project
from frugal.server.hosting import db, kits, settings
from frugal.server.tokens import Claims
from frugal.settings import SAMPLE_SHOP
from frugal.storage.transcript import threads

# Both servers give a graph's assistant the id uuid5(this, the graph's name).
_ASSISTANTS = uuid.UUID("6ba7b821-9dad-11d1-80b4-00c04fd430c8")

# Each graph of langgraph.json, with the name that follows the colon in its path.
_GRAPHS = {
    graph: project.target_of(spec)
    for graph, spec in project.server_config(project.folder(), list(kits))["graphs"].items()
}
_BY_ID = {str(uuid.uuid5(_ASSISTANTS, graph)): graph for graph in [*_GRAPHS, *kits]}
_MAIN_GRAPH = "agent" if "agent" in _GRAPHS else next(iter(_GRAPHS))
DEFAULT = _GRAPHS[_MAIN_GRAPH]


def resolve(assistant_id: str) -> tuple[str, str | None]:
    """The graph to run and its domain, if it has one. A domain that langgraph.json does not list
    runs on the main graph, which takes the domain from the claims that the gate signs."""
    graph = _BY_ID.get(assistant_id, assistant_id)
    if graph in _GRAPHS:
        return graph, _GRAPHS[graph] if _GRAPHS[graph] in kits else None
    if graph in kits:
        return _MAIN_GRAPH, graph
    raise HTTPException(404, f"There is no graph or domain {assistant_id[:100]!r}.")


async def of_shop(shop: str, claimed: str | None = None) -> list[str]:
    """The domains that a shop may use, the usual one first. `claimed` is its token's word."""
    if named := claimed or settings.shop(shop).domain:
        return [named]
    if shop == SAMPLE_SHOP:
        return [DEFAULT, *kits]
    in_use = await db.run(_in_use, shop)
    return [shop, *in_use] if shop in kits else in_use or [DEFAULT]


async def check(who: Claims, domain: str | None) -> None:
    if domain and domain not in await of_shop(who.shop, who.domain):
        raise HTTPException(
            403,
            f"This token is not for the domain {domain!r}. If that is the shop's own, "
            f"set domain = {domain!r} under [shops.{who.shop}].",
        )


def _in_use(connection: sa.Connection, shop: str) -> list[str]:
    """Where the shop has had conversations."""
    names = sorted(kits, key=lambda name: name != DEFAULT)
    tests = [sa.exists().where(threads.c.shop == shop, threads.c.domain == each) for each in names]
    found = connection.execute(sa.select(*tests)).one()
    return [name for name, is_used in zip(names, found, strict=True) if is_used]
