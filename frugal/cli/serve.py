"""`frugal serve`, and `frugal token` for those who may use the server."""

import json
import os
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Literal

import typer

from frugal import project
from frugal.cli.options import Customer, Shop
from frugal.cli.output import note
from frugal.domain import Domain, domain_names, load_domain
from frugal.errors import FrugalError
from frugal.server import tokens
from frugal.settings import SAMPLE_SHOP, load_settings
from frugal.tools.toolbox import Toolbox

Role = Literal["customer", "staff", "metrics"]


def serve(
    port: Annotated[int, typer.Option(min=1, max=65535)] = 2024,
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
) -> None:
    """Serve the project in the working folder, on LangGraph's development server."""
    if not all(map(find_spec, ("langgraph_api", "fastapi", "prometheus_client"))):
        raise FrugalError(
            "The server comes with the `serve` extra. To add it: "
            "pip install 'langgraph-cli[inmem]' fastapi prometheus-client"
        )
    settings = load_settings()
    domains = domain_names(settings)
    for name in domains:  # a mistake is easier to read here than in a server's log
        Toolbox(settings.domain(name), settings.folder, load_domain(name, settings).tools, {})
    config = _write_config(project.folder(), domains, settings.home)
    quiet = {"LANGGRAPH_CLI_NO_ANALYTICS": "1", "LANGGRAPH_NO_VERSION_CHECK": "1"}
    options = ["--config", str(config), "--host", host, "--port", str(port), "--no-browser"]
    command = [sys.executable, "-m", "langgraph_cli", "dev", *options, "--n-jobs-per-worker", "10"]
    os.execve(sys.executable, command, {"LOG_LEVEL": "WARNING", **quiet, **os.environ})


def _write_config(root: Path, domains: list[str], home: Path) -> Path:
    """The project's langgraph.json, with a graph for each domain, so that Studio lists them all."""
    config = project.server_config(root, domains)
    graphs = config["graphs"]
    for name in sorted({*domains} - set(map(project.target_of, graphs.values()))):
        graphs.setdefault(name, f"./graphs/server.py:{name}")
    text = json.dumps(config)
    if root != Path.cwd():  # the server reads paths from the working folder
        opening = json.dumps(str(root))[:-1]
        text = text.replace('"./', f"{opening}/").replace('"."', f'{opening}"')
    home.mkdir(parents=True, exist_ok=True, mode=0o700)
    (home / "langgraph.json").write_text(text)
    return home / "langgraph.json"


def token(
    shop: Shop = "sample",
    customer: Customer = None,
    role: Annotated[Role, typer.Option(help="What it may do.")] = "customer",
    name: Annotated[str, typer.Option(help="Of a member of staff, for the record.")] = "staff",
    domain: Annotated[str | None, typer.Option(help="To use, if not the shop's own.")] = None,
    hours: Annotated[float, typer.Option(min=0, max=87_600, help="How long it lasts.")] = 12,
) -> None:
    """Issue a token for the server and its pages."""
    secret = load_settings().secret()
    if role == "customer" and shop == SAMPLE_SHOP and customer is None:
        customer = Domain.sample_customer
    claims = {"shop": shop, "customer": customer, "role": role, "name": name, "domain": domain}
    print(tokens.issue(secret, tokens.claims_of(claims), hours * 3600))
    if not os.getenv("FRUGAL_SECRET"):
        note("FRUGAL_SECRET is not set, so this token works only with `frugal serve`.")
