import socket
import threading
import time
from contextlib import ExitStack, contextmanager

import pytest
import uvicorn

from frugal.kit import Kit
from frugal.session import Identity
from tests.loopback import scripted as scripted
from tests.tools import telco_api


@contextmanager
def serving(app):
    """An ASGI app on a real socket."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        server = uvicorn.Server(uvicorn.Config(app, log_config=None, ws="none", lifespan="off"))
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        while not server.started:
            time.sleep(0.005)
        yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        server.should_exit = server.force_exit = True
        thread.join()


@pytest.fixture(scope="session")
def _telco():
    with serving(telco_api.app) as url:
        yield url


@pytest.fixture
def telco(_telco):
    """The address of the FastAPI backend, which has made no credit yet."""
    telco_api.credits.clear()
    return _telco


@pytest.fixture
def serve_app():
    with ExitStack() as stack:
        yield lambda app: stack.enter_context(serving(app))


@pytest.fixture
async def domain(settings, tmp_path):
    """Makes the kit of a domain that is only a table. `kit.run(tool, ...)` calls as g1."""
    kits = []

    async def make(**table):
        (tmp_path / "desk.md").write_text("You are a front desk.")
        domains = {"desk": {"prompt": "desk.md", **table}}
        kits.append(kit := Kit(settings.model_copy(update={"domains": domains}), "desk"))
        kit.missing = await kit.connect()

        async def run(tool, /, **arguments):
            return await kit.tools[tool].run(kit.session(Identity("desk", "g1"), "t"), arguments)

        kit.run = run
        return kit

    yield make
    for kit in kits:
        await kit.aclose()
