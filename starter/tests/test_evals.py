"""Each domain's cases, on the stand-in. `frugal eval FOLDER` uses your real model."""

from pathlib import Path

import pytest

from frugal.evals.cases import load_cases
from frugal.evals.suite import run_case

FOLDERS = sorted(Path(__file__).parents[1].glob("app/domains/*/evals"))
CASES = [case for folder in FOLDERS for case in load_cases(folder, domain=folder.parent.name)]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_case(case):
    assert not run_case(case).failures
