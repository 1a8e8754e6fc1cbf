import json
import os
import pty
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner

from frugal.cli import build, main
from frugal.testing import StandIn

FIELDS = {
    "reply",
    "tier",
    "model_calls",
    "input_tokens",
    "cached_tokens",
    "output_tokens",
    "usd",
    "pending",
}
ODD = "Tell me something about lighthouses"


def test_piped_lines_each_get_an_object_also_when_refused(frugal):
    lines = f"\ufeff订单1001到哪了\r\n\r\n{'a' * 40_000}\n{ODD}\n转人工\nhello\n"
    run = frugal("chat", "--json", stdin=lines)
    turns = [json.loads(line) for line in run.stdout.splitlines()]
    assert [turn["tier"] for turn in turns] == ["lookup", "none", "cheap", "lookup", "none"]
    assert all(turn.keys() >= FIELDS for turn in turns)
    assert "rule-based" in run.stderr and "too long" in run.stderr and run.returncode == 1


def test_a_terminal_gets_the_streamed_reply_once_from_a_real_endpoint(monkeypatch):
    provider = StandIn(
        lambda _: {"role": "assistant", "content": "They are tall,\x1b[2J and white."}
    )
    keyboard, terminal = pty.openpty()
    with provider.serve() as url:
        monkeypatch.setenv("OPENAI_BASE_URL", url)
        os.write(keyboard, f"{ODD}\n\x04".encode())
        command = [Path(sys.executable).with_name("frugal"), "chat"]
        subprocess.run(
            command, stdin=terminal, stdout=terminal, stderr=terminal, check=True, timeout=120
        )
    screen = os.read(keyboard, 10_000).decode()
    assert screen.count("They are tall,[2J and white.") == 1
    assert "full history" in screen and "rule-based" not in screen


def test_an_unreachable_endpoint_is_named(monkeypatch, tmp_path):
    (tmp_path / "frugal.toml").write_text("[models]\nbackoff = 0")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv("OPENAI_BASE_URL", f"http://127.0.0.1:{closed.getsockname()[1]}/v1")
        run = CliRunner().invoke(build(), ["chat", ODD], catch_exceptions=False)
    assert run.exit_code == 1 and run.stdout.startswith("Sorry")
    assert "127.0.0.1" in run.stderr and "Traceback" not in run.stderr


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("frugal.toml", b"[context]\nwindw = 1", "context.windw"),
        ("frugal.toml", b"window = ", "TOML"),
        (".env", "# 模型".encode("gbk"), ".env is not UTF-8"),
    ],
)
def test_a_bad_setting_gives_one_line(monkeypatch, capsys, tmp_path, name, text, cause):
    (tmp_path / name).write_bytes(text)
    monkeypatch.setattr(sys, "argv", ["frugal", "chat", "hello"])
    with pytest.raises(SystemExit) as stop:
        main()
    [line] = stop.value.code.splitlines()  # Python prints a text, and exits with 1
    assert cause in line and not capsys.readouterr().err
