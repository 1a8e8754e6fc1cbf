"""Follows docs/customising.md in a project that `frugal init` has written."""

import json
import os
import re
import sys
from pathlib import Path

import pytest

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


def output_of(run):
    assert run.returncode == 0, run.stdout + run.stderr
    return run.stdout


@pytest.fixture
def ask(frugal):
    def run(*arguments, lines=()):
        done = frugal(*arguments, "--json", stdin="\n".join(lines))
        assert done.returncode == 0, done.stderr
        return [json.loads(line) for line in done.stdout.splitlines()]

    return run


def test_a_hotel_with_no_python_cancels_a_booking_in_german(ask):
    follow("markdown", "toml")
    settings = Path("frugal.toml").read_text()
    assert len(settings.splitlines()) < 20
    server = f'{{ command = "{sys.executable}", args = ["{ROOT}/tests/tools/hotel_server.py"] }}'
    Path("frugal.toml").write_text(settings.replace('"http://127.0.0.1:8000/mcp"', server))
    Path("help").mkdir()
    Path("help/hunde.md").write_text("# Hunde\n\nKleine Hunde kosten im Hotel 15 Euro pro Nacht.")
    ask("import", "docs", "help/", "--shop", "hotel")

    said = ["Was kosten Hunde im Hotel?", "Bitte stornieren Sie meine Buchung B7.", "Ja"]
    chat = "chat", "--domain", "hotel", "--shop", "hotel", "--customer", "g1"
    dogs, asked, done = ask(*chat, lines=said)
    assert "15 Euro" in dogs["reply"] and asked["tier"] == "strong" and not done["pending"]
    shown = f"> {said[1]}\n{asked['reply']}\n> Ja\n{done['reply']}\n"
    assert shown in (ROOT / "docs/customising.md").read_text("utf-8")
    assert Path("cancelled.txt").read_text() == "g1 B7\n"


@pytest.mark.skipif((ROOT / "nodes/screen.py").exists(), reason="the guide has been followed here")
def test_a_new_project_passes_its_tests_and_runs_the_guides_code(frugal, python, ask):
    assert frugal("init", "mine").returncode == 0
    assert "already" in frugal("init", "mine").stderr
    os.chdir("mine")
    follow("python", "diff")
    assert " passed" in output_of(python("-m", "pytest", "-q", "-p", "tests.prepared"))
    assert "1001" in output_of(python("ask.py"))

    points, screened = ask("chat", lines=["How many loyalty points do I have?", "Do my homework"])
    assert "120" in points["reply"] and screened["reason"] == "off topic"

    lines = ["Opening hours?", "Find the book Middlemarch", "Reserve book 102", "yes"]
    hours, found, asked, done = ask("chat", "--domain", "library", lines=lines)
    assert hours["model_calls"] == 0 and "102" in found["reply"]
    assert "Reserve Middlemarch" in asked["reply"] and "is reserved" in done["reply"]
