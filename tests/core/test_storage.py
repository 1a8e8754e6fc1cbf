import pytest
import sqlalchemy as sa

from app.core import storage
from app.core.errors import FrugalError
from app.core.storage import Database, format_version


def stored_version(settings):
    database = Database(settings.database)
    try:
        with database.begin() as connection:
            return connection.scalar(sa.select(format_version.c.version))
    finally:
        database.close()


def test_a_migration_runs_once_and_an_older_program_then_refuses(any_settings, monkeypatch):
    before, ran = stored_version(any_settings), []
    with monkeypatch.context() as newer:
        newer.setattr(storage, "MIGRATIONS", [*storage.MIGRATIONS, ran.append])
        assert [stored_version(any_settings), stored_version(any_settings)] == [before + 1] * 2
    assert len(ran) == 1
    with pytest.raises(FrugalError, match="Upgrade frugal-agent"):
        stored_version(any_settings)
