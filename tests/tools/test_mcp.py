"""A domain with no Python, on a real MCP server."""

import json
import os
import socket
import subprocess
import sys
import time
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path

import pytest

from frugal.errors import FrugalError, ToolError
from frugal.kit import Kit
from frugal.session import Identity
from frugal.settings import load_settings
from frugal.turn.local import open_agent

SERVER = str(Path(__file__).with_name("hotel_server.py"))
STDIO = {"command": sys.executable, "args": [SERVER]}
GUEST = Identity("hotel", "g1")


@pytest.fixture
def hotel(settings, tmp_path):
    @asynccontextmanager
    async def opened(*servers, **table):
        (tmp_path / "hotel.md").write_text("You are a hotel's front desk.")
        domains = {"hotel": {"prompt": "hotel.md", "mcp": list(servers), **table}}
        async with open_agent(settings.model_copy(update={"domains": domains}), "hotel") as agent:
            yield agent

    return opened


@pytest.fixture
def port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextmanager
def serving(port, **env):
    with subprocess.Popen([sys.executable, SERVER, str(port)], env=os.environ | env) as process:
        try:
            while socket.socket().connect_ex(("127.0.0.1", port)) and process.poll() is None:
                time.sleep(0.1)
            yield
        finally:
            process.kill()


async def run(agent, tool, who=GUEST, **arguments):
    await agent.kit.connect()
    return await agent.kit.tools[tool].run(agent.kit.session(who, "t"), arguments)


async def test_traits_secrets_and_the_bound_customer(hotel, monkeypatch):
    monkeypatch.setenv("KEY", "k-1")
    monkeypatch.setenv("OPENAI_API_KEY", "")
    server = STDIO | {"env": {"HOTEL_KEY": "${KEY}", "MORE_TOOLS": "1"}}
    bound = ["guest_id", "payer_id"]
    async with hotel(server, customer_parameters=bound, public=["list_rooms"]) as agent:
        assert await agent.kit.connect() is None
        names = "get_booking", "list_rooms", "cancel_booking"
        traits = [(t.read_only, t.risky, t.personal) for t in map(agent.kit.tools.get, names)]
        assert traits == [(True, False, True), (True, False, False), (False, True, True)]
        assert "guest_id" not in json.dumps(agent.kit.engine("hotel").tools)

        booking = await run(agent, "get_booking", booking_id="B7", guest_id="someone else")
        assert json.loads(booking)["guest"] == "g1"
        assert await run(agent, "get_bill", payer_id="someone else", nights=None) == "g1 g1 1"
        assert await run(agent, "get_profile", request={"guest_id": "someone else"}) == "g1"
        assert (await run(agent, "list_rooms", Identity("hotel"))).endswith("k-1. Ours: None")
        with pytest.raises(ToolError, match="sign in"):
            await run(agent, "get_booking", Identity("hotel"), booking_id="B7")
        with pytest.raises(ToolError, match="booking_id"):
            await run(agent, "get_booking")


async def test_a_server_that_is_down_slow_or_changed_costs_a_message(hotel, port, caplog):
    server = {"url": f"http://127.0.0.1:{port}/mcp?key=SECRET"}
    async with hotel(server) as agent:
        report = await agent.chat("Tell me about the rooms", GUEST, "t")
        assert report["reply"] and f"MCP server 127.0.0.1:{port} is unreachable" in report["error"]

        with serving(port):
            while await agent.kit.connect():
                pass
            assert "Single" in await run(agent, "list_rooms")
            [connection] = agent.kit.toolbox.servers
            patient = connection.settings
            connection.settings = patient.model_copy(update={"timeout": 0.1})
            with pytest.raises(ToolError, match=r"within 0\.1 seconds"):
                await run(agent, "list_rooms", wait=60)
            connection.settings = patient
        for tool in "list_rooms", "cancel_booking":
            with pytest.raises(ToolError, match="unreachable"):
                await run(agent, tool)

        with serving(port, CANCEL_AS="void.booking"):
            with pytest.raises(ToolError, match="has changed"):
                await run(agent, "cancel_booking", guest_id="g1", booking_id="B7")
            assert "Single" in await run(agent, "list_rooms")
            assert "cancel_booking" not in agent.kit.tools and agent.kit.tools["void_booking"].risky
    assert "SECRET" not in caplog.text + report["error"]
    assert not Path("cancelled.txt").exists()


@pytest.mark.parametrize(
    ("server", "table", "cause"),
    [
        (STDIO | {"env": {"KEY": "${NOT_SET}"}}, {}, "needs NOT_SET"),
        ({"command": "no-such-program"}, {}, "no-such-program is unreachable"),
        (STDIO, {"customer_parameters": ["guest"]}, "['guest'], under `customer_parameters`"),
    ],
)
async def test_no_tool_is_offered_when_its_settings_are_wrong(hotel, server, table, cause):
    async with hotel(server, **table) as agent:
        assert cause in await agent.kit.connect()
        assert "get_booking" not in agent.kit.tools


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ("", "needs a `prompt`"),
        ('prompt = "gone.md"', "gone.md"),
        ('prompt = "a.md"\nriskey = []', "riskey"),
        ('prompt = "a.md"\nmcp = ["hotel.example"]', "domains.hotel.mcp.0.url"),
    ],
)
def test_a_bad_table_is_named(table, cause):
    Path("frugal.toml").write_text(f"[domains.hotel]\n{table}")
    with pytest.raises(FrugalError, match=cause):
        Kit(load_settings(), "hotel")
