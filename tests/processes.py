"""Runs Python in a process of its own, without the seconds that its libraries take to import.

Each process is forked from one that has imported them. It has imported no project, and none of the
agent, so a command still has to find and load all that it needs.
"""

import multiprocessing
import os
import runpy
import sys
import tempfile
from pathlib import Path
from subprocess import CompletedProcess

import pytest

SECONDS = 120
STREAMS = "stdin", "stdout", "stderr"

forks = multiprocessing.get_context("forkserver")
forks.set_forkserver_preload(["tests.preloaded"])


def as_python(arguments, environment, folder):
    """In the new process, do what `python ARGUMENTS` does."""
    os.environ.clear()
    os.environ.update(environment)
    for number, name in enumerate(STREAMS):
        os.dup2(os.open(folder / name, os.O_RDWR), number)
    sys.stdin = os.fdopen(0, encoding="utf-8")
    match arguments:
        case ["-c", code, *rest]:
            sys.argv, sys.path = ["-c", *rest], [str(Path.cwd()), *sys.path]
            exec(code, {"__name__": "__main__"})
        case ["-m", module, *rest]:
            sys.argv, sys.path = [module, *rest], [str(Path.cwd()), *sys.path]
            runpy.run_module(module, run_name="__main__")
        case [script, *_]:
            sys.argv, sys.path = arguments, [str(Path(script).absolute().parent), *sys.path]
            runpy.run_path(script, run_name="__main__")


def run_python(*arguments, stdin=""):
    arguments = list(map(str, arguments))
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, name) for name in STREAMS]
        for file, text in zip(files, [stdin, "", ""], strict=True):
            file.write_text(text, "utf-8")
        process = forks.Process(target=as_python, args=[arguments, {**os.environ}, Path(folder)])
        process.start()
        process.join(SECONDS)
        if process.is_alive():
            process.kill()
            pytest.fail(f"{arguments} did not end")
        printed = [file.read_text("utf-8") for file in files[1:]]
    return CompletedProcess(arguments, process.exitcode, *printed)


@pytest.fixture
def python():
    """Takes `-c CODE`, `-m MODULE` or a script, with arguments. Gives a `CompletedProcess`."""
    return run_python


@pytest.fixture
def frugal():
    """Run the real command, as a user would."""
    command = Path(sys.executable).with_name("frugal")
    return lambda *arguments, stdin="": run_python(command, *arguments, stdin=stdin)
