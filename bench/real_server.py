"""Hold a conversation with an OpenAI-compatible server that we did not write, and check that the
meter equals that server's own usage. The model is tiny, so its answers prove nothing.

The first run installs `transformers serve` and PyTorch in a folder of their own and downloads
SmolLM2-135M-Instruct.
"""

import json
import os
import pty
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import httpx2
import typer

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
PACKAGES = "torch==2.13.0", "transformers[serving]"
SETTINGS = "[models]\ntimeout = 300\nturn_seconds = 600\n" + "".join(
    f"[models.roles.{role}]\nmax_tokens = 40\n" for role in ("cheap", "strong")
)
PIPED = "I need a gift for a friend who runs. Any ideas?", "为什么推荐这个？"
STREAMED = "Would it also suit someone who only walks?"


@contextmanager
def model_server(environment: Path) -> Iterator[str]:
    if not (environment / "bin/transformers").exists():
        subprocess.run([sys.executable, "-m", "venv", environment], check=True)
        subprocess.run([environment / "bin/pip", "install", "--quiet", *PACKAGES], check=True)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = f"serve {MODEL} --host 127.0.0.1 --port {port} --device cpu --dtype float32"
    with subprocess.Popen([environment / "bin/transformers", *command.split()], stdout=2) as server:
        try:
            while server.poll() is None:
                with suppress(OSError):
                    socket.create_connection(("127.0.0.1", port)).close()
                    break
                time.sleep(1)
            else:
                sys.exit("The model server did not start.")
            yield f"http://127.0.0.1:{port}"
        finally:
            server.terminate()


@contextmanager
def recorder(upstream: str, seen: Counter[str]) -> Iterator[str]:
    """Passes every byte on unchanged, and adds up the usage that the server reports."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            body = self.rfile.read(int(self.headers["content-length"]))
            headers = {"content-type": "application/json"}
            reply = httpx2.post(upstream + self.path, content=body, headers=headers, timeout=600)
            lines = [line.removeprefix(b"data: ") for line in reply.content.splitlines()]
            events = [json.loads(line) for line in lines if line.startswith(b"{")]
            if usages := [event["usage"] for event in events if event.get("usage")]:
                seen.update(
                    calls=1,
                    streams=int(reply.content.startswith(b"data:")),
                    input_tokens=usages[-1]["prompt_tokens"],
                    output_tokens=usages[-1]["completion_tokens"],
                )
            self.send_response(reply.status_code)
            self.send_header("content-type", reply.headers["content-type"])
            self.end_headers()
            self.wfile.write(reply.content)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/v1"
        server.shutdown()


def main(environment: Path = Path(".venv/real-server")) -> None:
    seen: Counter[str] = Counter()
    with (
        model_server(environment.absolute()) as upstream,
        recorder(upstream, seen) as url,
        tempfile.TemporaryDirectory() as home,
    ):
        Path(home, "frugal.toml").write_text(SETTINGS)
        variables = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith("FRUGAL_") and not name.endswith("_API_KEY")
        }
        variables |= {"FRUGAL_CHEAP_MODEL": MODEL, "FRUGAL_STRONG_MODEL": MODEL}
        variables |= {"FRUGAL_HOME": home, "OPENAI_BASE_URL": url}

        def frugal(*arguments: str, stdout: int = subprocess.PIPE) -> str:
            command = [str(Path(sys.executable).with_name("frugal")), *arguments]
            return subprocess.run(
                command, stdout=stdout, cwd=home, env=variables, text=True, check=True
            ).stdout

        turns = [json.loads(frugal("chat", text, "--thread", "t", "--json")) for text in PIPED]
        for text, turn in zip(PIPED, turns, strict=True):
            print(f"> {text}\n{turn['reply']}")
        meter = {"calls": sum(turn["model_calls"] for turn in turns)} | {
            name: sum(turn[name] for turn in turns) for name in ("input_tokens", "output_tokens")
        }
        same = _compare("meter, piped", meter, seen)

        screen, terminal = pty.openpty()  # only a terminal is streamed to
        frugal("chat", STREAMED, "--thread", "t", stdout=terminal)
        print(f"> {STREAMED}\n{os.read(screen, 4096).decode(errors='replace')}")
        ledger = json.loads(frugal("costs", "--json").splitlines()[0])
        same &= _compare("ledger, with a stream", {name: ledger[name] for name in meter}, seen)
    if not (same and seen["streams"] and not ledger["estimated_calls"]):
        sys.exit("FAILED: the meter differs from the server's usage, or no stream reported any.")
    print("OK: the meter equals the server's usage.")


def _compare(label: str, ours: dict[str, int], seen: Counter[str]) -> bool:
    theirs = {name: seen[name] for name in ours}
    print(f"{label}: {ours}; server: {theirs}")
    return ours == theirs and theirs["calls"] > 0


if __name__ == "__main__":
    typer.run(main)
