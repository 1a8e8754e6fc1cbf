"""Follows docs/customising.md in a project that `frugal init` has written."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from frugal.testing import StandIn

ROOT = Path(__file__).parent.parent
BLOCK = re.compile(r"^```(\w+) (\S+)\n(.*?)^```", re.MULTILINE | re.DOTALL)
BLOCKS = BLOCK.findall((ROOT / "docs/customising.md").read_text("utf-8"))


def follow(*kinds):
    for kind, name, code in (block for block in BLOCKS if block[0] in kinds):
        path = Path(name)
        path.parent.mkdir(exist_ok=True)
        text = path.read_text("utf-8") if path.exists() else ""
        if kind != "diff":
            text += code
        for old, new in re.findall(r"^-(.*\n)((?:\+.*\n)+)", code * (kind == "diff"), re.MULTILINE):
            assert old in text
            text = text.replace(old, re.sub(r"(?m)^\+", "", new))
        path.write_text(text, "utf-8")


def python(*arguments):
    run = subprocess.run([sys.executable, *arguments], capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr
    return run.stdout


@pytest.fixture
def ask(frugal):
    def run(*arguments, lines=()):
        done = frugal(*arguments, "--json", stdin="\n".join(lines))
        assert done.returncode == 0, done.stderr
        return [json.loads(line) for line in done.stdout.splitlines()]

    return run


def test_a_hotel_with_no_python_cancels_a_booking_in_spanish(ask, script, monkeypatch):
    follow("markdown", "toml")
    settings = Path("frugal.toml").read_text()
    assert len(settings.splitlines()) < 20
    server = f'{{ command = "{sys.executable}", args = ["{ROOT}/tests/tools/hotel_server.py"] }}'
    Path("frugal.toml").write_text(settings.replace('"http://127.0.0.1:8000/mcp"', server))
    Path("help").mkdir()
    Path("help/mascotas.md").write_text("# Mascotas\n\nAceptamos perros pequeños por 15 euros.")
    ask("import", "docs", "help/", "--shop", "hotel")

    cancel = "cancel_booking", {"booking_id": "B7"}
    script.then("Aceptamos perros pequeños por 15 euros.")
    script.then(("get_booking", {"booking_id": "B7"}), cancel, cancel)
    chat = "chat", "--domain", "hotel", "--shop", "hotel", "--customer", "g1", "--thread", "t"
    said = ["¿Aceptan perros en el hotel?", "Ya no podré ir, quiten mi reserva B7 por favor", "Sí"]
    with StandIn(script).serve() as url:
        monkeypatch.setenv("OPENAI_BASE_URL", url)
        pets, asked, waiting = ask(*chat, lines=said)
        assert "15 euros" in json.dumps(script.requests[0]) and "Mascotas" in pets["reply"]
        assert (
            asked["tier"] == "strong" and "B7" in asked["reply"] and "sí" in asked["reply"].lower()
        )
        assert "2031-05-04" in json.dumps(script.side_requests[-1])  # the verifier has the record
        assert not Path("cancelled.txt").exists()

        ask("approvals", "approve", waiting["pending"]["id"])
        [thanked] = ask(*chat, lines=["Muchas gracias"])
    assert "C-1" in thanked["notices"][0]
    assert Path("cancelled.txt").read_text() == "g1 B7\n"


@pytest.mark.skipif((ROOT / "nodes/screen.py").exists(), reason="the guide has been followed here")
def test_a_new_project_passes_its_tests_and_runs_the_guides_code(frugal, ask):
    assert frugal("init", "mine").returncode == 0
    assert "already" in frugal("init", "mine").stderr
    os.chdir("mine")
    follow("python", "diff")
    assert " passed" in python("-m", "pytest", "-q")
    assert "1001" in python("ask.py")

    points, screened = ask("chat", lines=["How many loyalty points do I have?", "Do my homework"])
    assert "120" in points["reply"] and screened["reason"] == "off topic"

    lines = ["Opening hours?", "Find the book Middlemarch", "Reserve book 102", "yes"]
    hours, found, asked, done = ask("chat", "--domain", "library", lines=lines)
    assert hours["model_calls"] == 0 and "102" in found["reply"]
    assert "Reserve Middlemarch" in asked["reply"] and "is reserved" in done["reply"]
