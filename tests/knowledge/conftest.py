import pytest

from frugal.files.importing import ImportJob
from frugal.knowledge.importing import IMPORTERS
from tests.loopback import scripted as scripted


@pytest.fixture
def load(db, tmp_path):
    """Write files into a folder, and import it (or `path` within it) into the shop "s"."""

    def run(files, kind="docs", path="", folder="help", into=db, **options):
        for name, content in files.items():
            file = tmp_path / folder / name
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(content.encode() if isinstance(content, str) else content)
        return IMPORTERS[kind](into, ImportJob("s", tmp_path / folder / path, **options))

    return run
