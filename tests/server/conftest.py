"""These start real servers, so they run only when asked for: `make test-server`."""

import json
import uuid
from pathlib import Path

import httpx
import pytest

from bench.cluster import SECRET, Cluster, dev_server, token
from frugal.shop.store import orders
from frugal.testing.server import Served, serving

HERE = Path(__file__).parent
TOML = "[shops.trusting]\napproval_limit = 1000\n[shops.brief]\nkeep_days = 1\n"
TOML += "[shops.open.page]\nvisitors = true\n"
TOML += '[shops.watched]\nnotify = ["${HOOK}"]\n'


def pytest_ignore_collect(config):
    asked = (config.invocation_params.dir / each.partition("::")[0] for each in config.args)
    return None if any(path.resolve().is_relative_to(HERE) for path in asked) else True


@pytest.fixture(scope="session")
def cluster():
    quick = {"LEASE_DURATION_SECONDS": "7", "HEARTBEAT_INTERVAL_SECONDS": "1"}
    tries = []

    def receive(_path, body):
        """It is down for the first try of each event."""
        tries.append(json.loads(body))
        return Served(b"", 200 if tries.count(tries[-1]) > 1 else 503)

    with serving(receive, 0) as hook, Cluster(TOML, "--latency 0.1", HOOK=hook, **quick) as started:
        started.notifications = tries
        yield started


@pytest.fixture(scope="session", params=["langgraph", "aegra"])
def server(request, cluster, tmp_path_factory):
    if request.param == "aegra":
        yield cluster.instances[0]
        return
    shared = {name: cluster.env[name] for name in ("FRUGAL_DATABASE_URL", "OPENAI_BASE_URL")}
    ((folder := tmp_path_factory.mktemp("dev")) / "frugal.toml").write_text(TOML)
    with dev_server(folder, FRUGAL_SECRET=SECRET, **shared) as started:
        yield started


class Customer:
    """A new one, with a delivered order of their own."""

    def __init__(self, db, shop):
        self.name, self.shop = f"顾客 {uuid.uuid4().hex[:8]}", shop
        self.order, self.thread = str(uuid.uuid4().int)[:10], str(uuid.uuid4())
        order = {"order_id": self.order, "customer": self.name, "status": "delivered", "amount": 99}
        with db.begin() as connection:
            orders.save(connection, shop, [order])

    def on(self, server):
        return server.client(self.name, self.shop)

    async def say(self, server, text, **options):
        """The run's final values."""
        client, message = self.on(server), {"messages": [{"role": "user", "content": text}]}
        options |= {"input": message, "if_not_exists": "create"}
        events = [each async for each in client.runs.stream(self.thread, "agent", **options)]
        return await client.runs.join(self.thread, events[0].data["run_id"])

    async def ask_for_refund(self, server):
        values = await self.say(server, f"refund order {self.order}")
        assert values["messages"][-1]["additional_kwargs"]["confirm"]


@pytest.fixture
def customer(cluster):
    return lambda shop="sample": Customer(cluster.db, shop)


@pytest.fixture
def call():
    """A plain HTTP request with a token: a GET, or a POST if there is a body."""

    def send(server, path, body=None, **who):
        headers = {"Authorization": f"Bearer {token(**who)}"}
        method = "GET" if body is None else "POST"
        return httpx.request(method, server.url + path, json=body, headers=headers, timeout=60)

    return send


@pytest.fixture
def refunds(cluster):
    """How many times a customer was refunded, and how many cents in all."""

    def count(who):
        with cluster.db.begin() as connection:
            return connection.exec_driver_sql(
                "SELECT (SELECT count(*) FROM frugal_order_actions WHERE customer = %(name)s),"
                " (SELECT refunded FROM frugal_orders WHERE customer = %(name)s)",
                {"name": who.name},
            ).one()

    return count
