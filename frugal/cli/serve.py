"""`frugal serve`."""

import json
import os
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer

from frugal import project
from frugal.domain import domain_names, load_domain
from frugal.errors import FrugalError
from frugal.settings import load_settings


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
        load_domain(name, settings)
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
