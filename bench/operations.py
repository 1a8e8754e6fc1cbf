"""Start-up and a turn, in CPU time, for a domain whose OpenAPI document has many operations.

`python -m bench.operations [HOW_MANY ...]`. FastAPI writes the document. In each turn a scripted
model loads one tool, calls it over HTTP, and answers. The time of both stand-ins is included.
"""

import asyncio
import json
import logging
import statistics
import sys
import tempfile
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from typing import Any

import yaml
from fastapi import FastAPI
from pydantic import create_model

from frugal.context.tokens import schema_tokens
from frugal.messages import tool_call
from frugal.session import Identity
from frugal.settings import Settings
from frugal.turn.local import open_agent

TURNS = 20


class Backend(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b'{"account_id": "A1", "total": 64.2}')

    def log_message(self, *_: Any) -> None:
        pass


def document(operations: int) -> dict[str, Any]:
    """Half are reads, and half are writes with a body of ten fields and a nested address."""

    def read(account_id: str, limit: int = 10, status: str | None = None) -> None: ...
    def write(account_id: str, body: Any) -> None: ...

    app = FastAPI()
    fields: dict[str, Any] = {f"field_{n}": (str | None, None) for n in range(10)}
    address = create_model("Address", street=str, city=str, postcode=str)
    for n in range(operations // 2):
        write.__annotations__["body"] = create_model(f"Body{n}", address=(address, ...), **fields)
        about = f"the account's records of kind {n}. The rules of the billing system apply to it."
        path = f"/accounts/{{account_id}}/kind{n}"
        app.get(path, operation_id=f"list_kind_{n}", description=f"List {about}")(read)
        app.post(path, operation_id=f"add_kind_{n}", description=f"Add to {about}")(write)
    return app.openapi()


async def measure(folder: Path, spec: str, url: str) -> str:
    sent: list[Any] = []

    def model(request: dict[str, Any]) -> dict[str, Any]:
        tools, last = request.get("tools", []), request["messages"][-1]
        sent.append(tools)
        if not tools or "64.2" in str(last["content"]):
            return {"role": "assistant", "content": "It is 64.20." if tools else "yes"}
        is_offered = any(each["function"]["name"] == "list_kind_1" for each in tools)
        call = ("list_kind_1", {}) if is_offered else ("load_tools", {"names": ["list_kind_1"]})
        return {"role": "assistant", "content": None, "tool_calls": [tool_call(*call)]}

    table = {"prompt": "prompt.md", "openapi": [{"spec": spec, "url": url}]}
    values = {"home": folder / f"{spec}.home", "folder": folder, "without": ["routing", "cache"]}
    domains = {"api": table | {"customer_parameters": ["account_id"]}}
    async with open_agent(Settings.model_validate(values | {"domains": domains}), "api") as agent:
        provider: Any = agent.kit.models.provider
        provider.rules, start, turns = model, time.process_time(), []
        assert await agent.kit.connect() is None
        listing = time.process_time() - start
        for turn in range(TURNS):
            start = time.process_time()
            report = await agent.chat("What do I owe?", Identity("api", "A1"), f"t{turn}")
            turns.append(time.process_time() - start)
            assert "64.20" in report["reply"]
        every = schema_tokens(tool.schema for tool in agent.kit.tools.values())
    return (
        f"start-up {listing:.2f} s; median turn {statistics.median(turns) * 1000:.0f} ms; "
        f"{schema_tokens(sent[0]):,} tokens of tools in the first request, of {every:,}"
    )


def main() -> None:
    logging.disable(logging.WARNING)
    server = HTTPServer(("127.0.0.1", 0), Backend)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    for size in map(int, sys.argv[1:] or ["50", "500"]):
        with tempfile.TemporaryDirectory() as name:
            folder, written = Path(name), document(size)
            (folder / "prompt.md").write_text("You are a phone company's desk.")
            (folder / "api.json").write_text(json.dumps(written))
            (folder / "api.yaml").write_text(yaml.dump(written, Dumper=yaml.CSafeDumper))
            for spec in "api.json", "api.yaml":
                figures = asyncio.run(
                    measure(folder, spec, f"http://127.0.0.1:{server.server_port}")
                )
                print(f"{size} operations, {spec}: {figures}")


if __name__ == "__main__":
    main()
