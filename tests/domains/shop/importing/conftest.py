import pytest

from app.domains.shop.backend import backend_for
from frugal.files.importing import ImportJob
from frugal.shop.importing import IMPORTERS


@pytest.fixture
def shop(db):
    return backend_for(db, "s")


@pytest.fixture
def load(db, tmp_path):
    def run(kind, text, shop="s", chosen=None, **options):
        (path := tmp_path / "export.csv").write_text(text, "utf-8")
        return IMPORTERS[kind](db, ImportJob(shop, path, chosen or {}, **options))

    return run
