"""One `langgraph dev`, as `make serve` starts it, and pages in Chromium. Each test has a shop or a
customer of its own, so they can share the server."""

import json
import os
import shutil
import threading
import time
import uuid
from contextlib import closing
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import MappingProxyType

import httpx
import pytest
from playwright.sync_api import expect, sync_playwright

from bench.cluster import ROOT, dev_server
from frugal.messages import tool_call
from frugal.server import tokens
from frugal.shop.store import orders
from frugal.storage.database import Database
from frugal.testing import StandIn, for_domain
from frugal.testing.provider import error

HERE = Path(__file__).parent
QUICK = {"PYTHONPATH": f"{ROOT}{os.pathsep}{HERE}", "LOG_LEVEL": "WARNING"}  # see sitecustomize.py
# The headless shell is Chromium without its windows, and the quickest.
BROWSERS = "chromium-headless-shell", "chromium", "google-chrome"
CHROMIUM = next(filter(None, map(shutil.which, BROWSERS)), None)
# Chromium would start processes for each device's address bar, and others in case of need. It reads
# only the last list of features, so this repeats those of Playwright's that matter here.
UNWANTED = (
    "WebUIOmniboxPopup,WebUIOmniboxAimPopup,SpareRendererForSitePerProcess,AimEnabled,LensOverlay,"
    "PaintHolding,HttpsUpgrades,ThirdPartyStoragePartitioning,MediaRouter,OptimizationHints,Translate"
)
FLAGS = [
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost",
    f"--disable-features={UNWANTED}",
    "--enable-features=NetworkServiceInProcess2",
    "--renderer-process-limit=1",
    "--disable-site-isolation-trials",
    "--disable-gpu",
    "--in-process-gpu",
    "--disable-software-rasterizer",
    "--force-prefers-reduced-motion",
]
SCREEN = {"width": 1280, "height": 720}
LOGO = '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 9 9"><circle cx="4.5" cy="4.5" r="4" fill="#b45309"/></svg>'  # noqa: E501
TOML = """
[models]
backoff = 0
[shops.tea.page]
title = {{ en = "Tea help", de = "Teehilfe" }}
greeting = "Ask us about tea."
suggestions = ["Which tea is strongest?"]
logo = "{site}/logo.svg"
colour = "#ffd54a"
sites = ["{site}"]
sign_in_url = "{site}/login"
visitors = true
[shops.small.page]
visitors = true
visitor_messages_a_day = 12
[shops.tight.budget]
day_usd = 0.0000001
[shops.terse.budget]
thread_usd = 0.0000001
[shops.fund]
domain = "trading"
[domains.hotel]
prompt = "hotel.md"
page = {{ title = "Front desk", visitors = true }}
[domains.telco]
prompt = "hotel.md"
openapi = ["{site}/openapi.json"]
tools.identify.signs_in = "account"
page = {{ visitors = true, sites = ["{site}"] }}
"""
# The site's static files are the backend of the domain `telco`.
IDENTIFY = {"/account.json": {"get": {"operationId": "identify", "responses": {}}}}
BACKEND = {"openapi": {"openapi": "3.1.0", "paths": IDENTIFY}, "account": {"account": "A-7"}}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """One worker runs all that need the server, so one server and one browser are started."""
    for item in items:
        if item.path.parent == HERE and "running" in item.fixturenames:
            item.add_marker(pytest.mark.xdist_group("web"))


class Provider(StandIn):
    """The shop's stand-in, which a test can make fail, hang, or say given words."""

    def __init__(self):
        usual = for_domain("shop").rules
        super().__init__(lambda r: self.reply(r) or usual(r))
        self.may_answer = threading.Event()
        self.reset()

    def reset(self):
        self.is_down, self.words, self.held = False, None, False
        self.calls = []  # the tools to call, one in each request
        self.may_answer.set()

    def reply(self, request):
        if self.calls and request.get("tools"):
            return {"role": "assistant", "tool_calls": [tool_call(self.calls.pop(0), {})]}
        return self.words and request.get("tools") and {"role": "assistant", "content": self.words}

    def respond(self, path, content):
        self.held |= not self.may_answer.is_set()
        self.may_answer.wait(60)
        return error(500, "Broken on purpose") if self.is_down else super().respond(path, content)


@pytest.fixture(scope="package")
def site(tmp_path_factory):
    """A shop's own web site, on another origin than the server's."""

    class Quiet(SimpleHTTPRequestHandler):
        def log_message(self, *_):
            pass

    folder = tmp_path_factory.mktemp("site")
    (folder / "logo.svg").write_text(LOGO)
    for name, content in BACKEND.items():
        (folder / f"{name}.json").write_text(json.dumps(content))
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Quiet, directory=folder)) as served:
        threading.Thread(target=served.serve_forever, args=[0.01], daemon=True).start()
        served.folder, served.url = folder, f"http://localhost:{served.server_port}"
        yield served
        served.shutdown()


@pytest.fixture(scope="package")
def running(tmp_path_factory, site):
    folder, provider = tmp_path_factory.mktemp("dev"), Provider()
    (folder / "frugal.toml").write_text(TOML.format(site=site.url))
    (folder / "hotel.md").write_text("You are a hotel's front desk.")
    with (
        provider.serve() as url,
        dev_server(folder, OPENAI_BASE_URL=url, **QUICK) as started,
        httpx.Client(base_url=started.url, timeout=60, trust_env=False) as started.http,
        closing(Database(f"sqlite:///{folder}/.frugal/frugal.db")) as db,
    ):
        started.provider, started.db = provider, db
        started.secret = (folder / ".frugal/dev-secret").read_text()
        started.visitor = partial(Visitor, started)
        yield started


@pytest.fixture
def server(running):
    yield running
    running.provider.reset()
    with running.db.begin() as connection:  # all tests come from one address
        connection.exec_driver_sql("DELETE FROM frugal_rates")


class Person:
    """A customer or a member of staff, who acts through the HTTP API."""

    headers = MappingProxyType({})

    def __init__(self, server, **claims):
        self.server, self.claims = server, tokens.Claims(**claims)
        self.thread = str(uuid.uuid4())

    def token(self, seconds=600):
        return tokens.issue(self.server.secret, self.claims, seconds)

    def link(self, page="chat", seconds=600):
        return f"{self.server.url}/{page}#token={self.token(seconds)}"

    def call(self, path, body=None):
        headers = {"Authorization": f"Bearer {self.token()}"}
        method = "GET" if body is None else "POST"
        return self.server.http.request(method, path, json=body, headers=headers | self.headers)

    def run(self, text, graph="agent"):
        body = {"assistant_id": graph, "input": {"messages": text}, "if_not_exists": "create"}
        return self.call(f"/threads/{self.thread}/runs/wait", body)

    def say(self, *texts):
        for text in texts:
            self.run(text).raise_for_status()
        return self

    def buy(self):
        self.order = str(uuid.uuid4().int)[:10]
        self.change_order(status="delivered", amount=99)
        return self.order

    def change_order(self, **facts):
        order = {"order_id": self.order, "customer": self.claims.customer, **facts}
        with self.server.db.begin() as connection:
            orders.save(connection, self.claims.shop, [order])

    def await_refund(self):
        return self.say(f"refund order {self.buy()}", "yes")

    def said(self, role="user"):
        found = self.call(f"/api/messages?thread={self.thread}").json()["messages"]
        return [each["text"] for each in found if each["role"] == role]

    def statuses(self):
        with self.server.db.begin() as connection:
            query = "SELECT status FROM frugal_actions WHERE thread = ? ORDER BY created"
            return connection.exec_driver_sql(query, (self.thread,)).scalars().all()


class Visitor(Person):
    """A new visitor of a shop, or the one with this token. The server trusts a proxy on its own
    machine to name the `address`."""

    def __init__(self, server, shop=None, token=None, address=None):
        self.server, self.thread = server, str(uuid.uuid4())
        self.headers = {"x-forwarded-for": address} if address else {}
        given = token or server.http.post(f"/api/visit?shop={shop}").json()["token"]
        self.token = lambda seconds=None: given


@pytest.fixture
def person(server):
    """People of a new shop, unless another is named."""
    own = f"shop-{uuid.uuid4().hex[:6]}"

    def make(customer=None, shop=own, staff=None):
        if staff:
            return Person(server, shop=shop, role="staff", name=staff)
        return Person(server, shop=shop, customer=customer or f"c-{uuid.uuid4().hex[:6]}")

    return make


@pytest.fixture(scope="package")  # while Playwright runs, no async test can
def browser():
    if not CHROMIUM:
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        expect.set_options(timeout=10_000)
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=FLAGS)


@pytest.fixture(scope="package")
def wiped_device(browser, running, site):
    """A new device costs more than most tests, so this one is wiped and lent again. Its blank tab
    keeps the window and the renderer alive."""
    device = browser.new_context(viewport=SCREEN)
    blank = device.new_page()
    devtools = device.new_cdp_session(blank)

    def wipe():
        for tab in set(device.pages) - {blank}:
            tab.close()
        device.unroute_all()
        device.set_offline(False)
        for origin in running.url, site.url:
            devtools.send("Storage.clearDataForOrigin", {"origin": origin, "storageTypes": "all"})

    device.wipe = wipe
    return device


@pytest.fixture
def visit(browser, wiped_device, server, site):
    """Open a link on a device that has seen nothing. No page may raise an error or load anything
    from elsewhere. A clock cannot be wiped, so a test that sets one asks for `own_clock`."""
    faults, devices = [], []
    ours = server.url, site.url, site.url.replace("localhost", "127.0.0.1")
    watchers = {
        "weberror": lambda each: faults.append(each.error),
        # No other host resolves, so a request for one fails.
        "requestfailed": lambda each: each.url.startswith(ours) or faults.append(each.url),
    }

    def open_page(link, width=SCREEN["width"], own_clock=False, **options):
        device = wiped_device
        if devices or options or own_clock:
            device = browser.new_context(viewport=SCREEN, **options)
        devices.append(device)
        for event, watcher in watchers.items():
            device.on(event, watcher)
        return _open_tab(device, link, width)

    yield open_page
    for device in devices:
        for event, watcher in watchers.items():
            device.remove_listener(event, watcher)
        device.wipe() if device is wiped_device else device.close()
    assert not faults


def _open_tab(device, link, width=SCREEN["width"]):
    page = device.new_page()
    if width != SCREEN["width"]:
        page.set_viewport_size(SCREEN | {"width": width})
    page.goto(link)
    # The pages look for news when the network comes back, which spares tests the wait.
    page.poll = lambda: page.frames[-1].evaluate("dispatchEvent(new Event('online'))")
    page.until = partial(_until, page)
    page.new_tab = partial(_open_tab, device)
    return page


def _until(page, is_true):
    deadline = time.monotonic() + 20
    while not is_true():
        assert time.monotonic() < deadline
        page.wait_for_timeout(30)
