"""`frugal init`."""

import json
import shutil
from importlib import metadata
from pathlib import Path
from typing import Annotated
from zipfile import ZIP_DEFLATED, ZipFile

import typer

from frugal import project
from frugal.cli.output import note
from frugal.errors import FrugalError

# A new project has these as the library's own repository has them, and all that is in starter/.
SHARED = (
    *("graphs", "nodes", "app/__init__.py", "app/domains/__init__.py", "langgraph.json"),
    *(".env.example", "Makefile", "constraints.txt"),
    *("Dockerfile", ".dockerignore", "compose.yaml", "deploy"),
)
BLANK = "app/domains/support"  # of starter/, where it takes the shop's place


def init(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="It is created.")],
    blank: Annotated[bool, typer.Option("--blank", help="Only a prompt, and no shop.")] = False,
    example: Annotated[str, typer.Option(metavar="NAME", help="Add this sample domain too.")] = "",
) -> None:
    """Write a project of your own: the graph, a domain, tests and the files to deploy it."""
    source, starter = project.BUNDLED, project.BUNDLED / "starter"
    samples = project.domains(source)
    if example and example not in samples:
        raise FrugalError(f"There is no example {example!r}. There are: {', '.join(samples)}.")
    domains = [f"app/domains/{name}" for name in (None if blank else "shop", example) if name]
    files = _files(source, *SHARED, *domains) | _files(starter, ".")
    files = {name: file for name, file in files.items() if blank or not name.is_relative_to(BLANK)}
    if folder.is_file():
        raise FrugalError(f"{folder} is a file. Name a folder.")
    if taken := sorted({name.parts[0] for name in files if (folder / name.parts[0]).exists()}):
        raise FrugalError(f"{folder} has {', '.join(taken)} already. Name another folder.")
    for name, file in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(file, folder / name)

    config = project.server_config(folder, project.domains(folder))
    (folder / "langgraph.json").write_text(json.dumps(config, indent=2) + "\n")
    needs = [f"frugal-agent @ {_library_url(folder)}"]
    for listed in folder.glob("app/domains/*/requirements.txt"):
        needs += listed.read_text().split()
    text = (folder / "pyproject.toml").read_text()
    (folder / "pyproject.toml").write_text(text.replace('["DEPENDENCIES"]', json.dumps(needs)))
    print(f"Wrote a project to {folder}. There, try `frugal chat` and `make test`.")


def _files(root: Path, *names: str) -> dict[Path, Path]:
    """Each file of or under these names, by its path from `root`, without tools' caches."""
    paths = (path for name in names for path in (root / name, *(root / name).rglob("*")))
    files = {path.relative_to(root): path for path in paths if path.is_file()}
    return {name: file for name, file in files.items() if "cache" not in str(name.parent)}


def _library_url(folder: Path) -> str:
    """Where this very library is found. By its name alone, pip could find a stranger's package."""
    installed = metadata.distribution("frugal-agent")
    origin = json.loads(installed.read_text("direct_url.json") or '{"url": "file:"}')
    url: str = origin["url"]
    if vcs := origin.get("vcs_info"):
        url = url.replace("file:///", "file://localhost/")  # older pips demand a host
        return f"{vcs['vcs']}+{url}@{vcs['commit_id']}"
    if origin.get("dir_info", {}).get("editable"):
        note(f"The library is the clone at {url}. To build an image, see docs/deployment.md.")
        return url
    if not url.startswith("file:"):
        return url
    # Only this machine had the wheel, so the project gets a copy, made from the installed files.
    wheel = Path("vendor", f"frugal_agent-{installed.version}-py3-none-any.whl")
    (folder / wheel).parent.mkdir(exist_ok=True)
    with ZipFile(folder / wheel, "w", ZIP_DEFLATED, strict_timestamps=False) as packed:
        for file in installed.files or ():
            is_pips_own = file.name in ("INSTALLER", "REQUESTED", "direct_url.json")
            if file.parts[0] != ".." and file.suffix != ".pyc" and not is_pips_own:
                packed.write(str(file.locate()), str(file))
    return f"{{root:uri}}/{wheel.as_posix()}"
