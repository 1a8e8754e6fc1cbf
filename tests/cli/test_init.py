"""Each kind of project that `frugal init` writes. tests/test_guide.py tests the usual one."""

import json
import os
import shutil
import sys
import tomllib
from contextlib import contextmanager
from importlib.metadata import PathDistribution, version
from pathlib import Path

import pytest
from langgraph_sdk import get_sync_client
from typer.testing import CliRunner

from bench.cluster import ROOT, Process, free_port
from frugal.cli import build
from frugal.errors import FrugalError

BIN = Path(sys.executable).parent


def init(*options):
    done = CliRunner().invoke(build(), ["init", "mine", *options], catch_exceptions=False)
    assert done.exit_code == 0
    os.chdir("mine")


def toml(path):
    return tomllib.loads(Path(path).read_text())


def domains():
    return {path.parent.name for path in Path().glob("app/domains/*/domain.py")}


def test_serve_names_a_mistake_in_the_settings_before_it_starts(monkeypatch):
    monkeypatch.setattr(os, "execve", lambda *_: pytest.fail("the server was started"))
    Path("frugal.toml").write_text('[domains.shop]\ncustomer_parameters = ["gest_id"]')
    with pytest.raises(FrugalError, match="gest_id"):
        CliRunner().invoke(build(), ["serve"], catch_exceptions=False)


def test_the_version():
    printed = CliRunner().invoke(build(), ["--version"]).output
    assert printed == f"frugal-agent {version('frugal-agent')}\n"


def test_the_usual_project_is_small_and_has_the_clones_files_for_production():
    init()
    sources = [path for path in Path().rglob("*.py") if path.parts[0] != "tests"]
    assert sum(path.read_text().count("\n") for path in sources) <= 900
    assert domains() == {"shop"}
    assert json.loads(Path("langgraph.json").read_text())["graphs"].keys() == {"agent"}
    for name in "Makefile", "Dockerfile", "compose.yaml", "deploy/aegra.env", "constraints.txt":
        assert Path(name).read_bytes() == (ROOT / name).read_bytes()


def test_the_example_comes_with_what_it_needs_and_the_librarys_own_contract():
    init("--example", "trading")
    mine, library = toml("pyproject.toml"), toml(ROOT / "pyproject.toml")
    assert domains() == {"shop", "trading"}
    assert (
        mine["project"]["dependencies"][1:]
        == library["project"]["optional-dependencies"]["trading"]
    )
    [contract] = mine["tool"]["importlinter"]["contracts"]
    assert contract in library["tool"]["importlinter"]["contracts"]


def test_an_unknown_example_writes_nothing():
    done = CliRunner().invoke(build(), ["init", "mine", "--example", "bakery"])
    assert "There are: shop, trading" in str(done.exception) and not Path("mine").exists()


@pytest.mark.parametrize(
    ("origin", "url"),
    [
        (
            {"url": "https://example.com/f.git", "vcs_info": {"vcs": "git", "commit_id": "abc"}},
            "git+https://example.com/f.git@abc",
        ),
        ({"url": "https://example.com/f.whl"}, "https://example.com/f.whl"),
        ({"url": "file:///gone/f.whl"}, "{root:uri}/vendor/frugal_agent-9-py3-none-any.whl"),
        (None, "{root:uri}/vendor/frugal_agent-9-py3-none-any.whl"),
    ],
)
def test_the_library_is_never_asked_for_by_its_name_alone(monkeypatch, tmp_path, origin, url):
    (info := tmp_path / "frugal_agent-9.dist-info").mkdir()
    (info / "METADATA").write_text("Name: frugal-agent\nVersion: 9")
    (info / "RECORD").write_text(f"{info.name}/METADATA,,")
    if origin:
        (info / "direct_url.json").write_text(json.dumps(origin))
    monkeypatch.setattr("importlib.metadata.distribution", lambda _: PathDistribution(info))
    init()
    assert toml("pyproject.toml")["project"]["dependencies"] == [f"frugal-agent @ {url}"]
    assert len(list(Path().glob("vendor/*.whl"))) == ("vendor" in url)


@contextmanager
def serving():
    port = free_port()
    command = [BIN / "frugal", "serve", "--port", port]
    with Process(Path.cwd(), port, command, {"PYTHONPATH": ""}).running() as server:
        server.wait_for_health()
        yield get_sync_client(url=server.url, api_key=None)


def test_a_blank_project_passes_its_tests_and_serves_even_once_its_domain_is_deleted(python):
    init("--blank")
    assert domains() == {"support"}
    tests = python(BIN / "pytest", "-q")
    assert tests.returncode == 0 and "2 passed" in tests.stdout

    shutil.rmtree("app/domains/support")  # langgraph.json still names it
    Path("hotel.md").write_text("You work for a hotel.")
    Path("frugal.toml").write_text('[domains.hotel]\nprompt = "hotel.md"')
    with serving() as client:
        thread = client.threads.create()["thread_id"]
        values = client.runs.wait(thread, "agent", input={"messages": "Hello"})
    assert values["messages"][-1]["type"] == "ai"
