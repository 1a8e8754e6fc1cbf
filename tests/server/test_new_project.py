"""A project from `frugal init`, whose library came from a wheel, deployed as the guide says."""

import subprocess
import sys

from dotenv import dotenv_values

from bench.cluster import ROOT, Process, free_port

SERVER_PYTHON = ROOT / ".venv-server/bin/python"


def run(*command, cwd=None):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def environment(folder):
    """It borrows the server's dependencies, to save installing them, but not its library."""
    run(SERVER_PYTHON, "-m", "venv", folder)
    paths = run(SERVER_PYTHON, "-c", "import sys; print(*sys.path, sep='\\n')").splitlines()
    [packages] = folder.glob("lib/*/site-packages")
    (packages / "borrowed.pth").write_text("\n".join(p for p in paths if "site-packages" in p))
    return folder / "bin"


async def test_it_serves_a_refund_on_aegra(cluster, customer, refunds, tmp_path):
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "-w", tmp_path, ROOT)
    [wheel], mine = tmp_path.glob("*.whl"), tmp_path / "mine"
    tools = environment(tmp_path / "tools")
    run(tools / "python", "-m", "pip", "install", "--no-deps", "--ignore-installed", wheel)
    wheel.unlink()  # the project must not need it
    run(tools / "frugal", "init", mine)

    python = environment(mine / ".venv-server") / "python"
    run("make", "install-server", cwd=mine)
    assert run(python, "-c", "import frugal; print(frugal.__file__)").startswith(str(mine))
    assert (mine / ".gitignore").exists()
    (mine / "frugal.toml").write_text("[shops.trusting]\napproval_limit = 1000")
    port = free_port()
    options = f"-m uvicorn aegra_api.main:app --port {port} --env-file deploy/aegra.env"
    in_file = dotenv_values(mine / "deploy/aegra.env")
    env = {name: value for name, value in cluster.env.items() if name not in in_file}
    # With a queue of its own, so that no instance of the cluster takes its runs.
    env |= {"PYTHONPATH": "", "REDIS_URL": env["REDIS_URL"] + "/1"}
    with Process(mine, port, [python, *options.split()], env).running() as server:
        server.wait_for_health()
        who = customer("trusting")
        await who.ask_for_refund(server)
        await who.say(server, "yes")
    assert refunds(who) == (1, 9900)
