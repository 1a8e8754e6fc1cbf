"""A project that an earlier `frugal init` wrote must run on today's library, unchanged."""

import shutil
from pathlib import Path

import pytest

ARCHIVES = sorted(Path(__file__).parent.glob("*.zip"))


def test_there_is_a_frozen_project():
    assert ARCHIVES


@pytest.mark.parametrize("archive", ARCHIVES, ids=lambda path: path.stem)
def test_it_passes_its_own_tests_and_its_server_loads(archive, python):
    shutil.unpack_archive(archive)
    # Its evals hold the refunds. The last line shows that it was this copy that ran.
    program = (
        "import os, sys, pytest, graphs.agent; "
        "failed = pytest.main(['-q', '-p', 'tests.prepared', 'tests']); "
        "os.environ['LANGSMITH_LANGGRAPH_API_VARIANT'] = 'local_dev'; "
        "import graphs.server; print(graphs.server.__file__); sys.exit(failed)"
    )
    run = python("-c", program)
    assert run.returncode == 0, run.stdout + run.stderr
    assert run.stdout.splitlines()[-1] == str(Path("graphs/server.py").absolute())
