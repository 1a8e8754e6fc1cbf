import pytest
from typer.testing import CliRunner

from frugal.cli import COMMANDS, build


@pytest.mark.parametrize("name", [*COMMANDS, "search"])
def test_each_listed_command_loads(name):
    assert f"\n  {name} " in CliRunner().invoke(build(), ["--help"]).stdout
    own = CliRunner().invoke(build(), [name, "--help"], catch_exceptions=False)
    assert own.exit_code == 0 and "completion" not in own.stdout
    assert "Commands:" in own.stdout or own.stdout.count("\n  --") > 1


def test_a_list_for_staff_does_not_load_the_agent(python):
    modules = "frugal.cli.staff, frugal.cli.threads, frugal.cli.reports"
    code = f"import sys, {modules}; sys.exit('frugal.kit' in sys.modules)"
    assert python("-c", code).returncode == 0
