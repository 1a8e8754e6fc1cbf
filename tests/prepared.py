"""Databases that are made once and copied, as making one takes longer than most tests do.

A copy is only a head start: the product still checks its tables and its sample data, and makes
whatever is missing.
"""

import os
import shutil
import socket
import sqlite3
import subprocess
import tempfile
import threading
import uuid
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest
import sqlalchemy as sa

from app.domains.shop import domain as shop
from frugal.storage.database import Database, metadata

copying = threading.Lock()


def pytest_configure(config):
    config.addinivalue_line("markers", "own_tables: the test's database starts with no tables")


def makes_its_own_tables(request):
    is_of_storage = request.path.is_relative_to(Path(__file__).with_name("storage"))
    return is_of_storage or request.node.get_closest_marker("own_tables")


def make_tables(url, seed=lambda _: None):
    with closing(Database(url)) as db:
        with db.begin():
            pass
        seed(db)


def copy_into(connection, source):
    with closing(sqlite3.connect(source)) as prepared:
        connection.execute("PRAGMA synchronous=OFF")
        prepared.backup(connection)


def tables_of(connection):
    found = connection.execute("SELECT name FROM sqlite_master WHERE type = 'table'")
    return [name for (name,) in found.fetchall()]


def has_no_rows(connection):
    own = [name for name in tables_of(connection) if name in metadata.tables]
    return not any(connection.execute(f"SELECT 1 FROM {name}").fetchone() for name in own)


@pytest.fixture(scope="session")
def prepared(tmp_path_factory):
    """A folder with two SQLite files: `empty` has only tables, and `sample` has the sample shop."""
    folder = tmp_path_factory.mktemp("prepared")
    make_tables(f"sqlite:///{folder}/empty")
    make_tables(f"sqlite:///{folder}/sample", shop.domain.seed)
    return folder


@pytest.fixture(autouse=True)
def head_start(request, prepared, monkeypatch):
    """A new SQLite database gets its tables, and an unused one its sample shop, by a copy."""
    if makes_its_own_tables(request):
        yield
        return

    def copy_tables(connection, _record):
        with copying:  # or a second connection's copy could wipe what the first has written
            if isinstance(connection, sqlite3.Connection) and not tables_of(connection):
                copy_into(connection, prepared / "empty")

    def seed(db, seed_in_full=shop.domain.seed):
        if db.is_sqlite:
            with closing(db.engine.raw_connection()) as pooled:
                if has_no_rows(pooled.driver_connection):
                    copy_into(pooled.driver_connection, prepared / "sample")
        seed_in_full(db)

    monkeypatch.setattr(shop, "domain", replace(shop.domain, seed=seed))
    sa.event.listen(sa.Pool, "connect", copy_tables)
    yield
    sa.event.remove(sa.Pool, "connect", copy_tables)


@sa.event.listens_for(sa.Pool, "checkout")
def never_wait_for_the_disk(connection, _record, _proxy):
    if isinstance(connection, sqlite3.Connection):
        connection.execute("PRAGMA synchronous=OFF")


class CompiledStatements(dict):
    """SQLAlchemy keys its cache by a dialect object, of which each engine has its own. This one
    goes by the dialect's kind, so that a statement is compiled once and not in every test."""

    def get(self, key):
        return super().get((type(key[0]), *key[1:]))

    def __setitem__(self, key, compiled):
        super().__setitem__((type(key[0]), *key[1:]), compiled)


COMPILED = CompiledStatements()


@sa.event.listens_for(sa.Engine, "engine_connect")
def share_compiled_statements(connection):
    connection.execution_options(compiled_cache=COMPILED)


def memory_folder():
    """A PostgreSQL database is hundreds of files, which a disk is slow to make and to remove."""
    memory = Path("/dev/shm")
    return memory if memory.is_dir() and shutil.disk_usage(memory).free > 1 << 30 else None


@pytest.fixture(scope="session")
def postgres():
    """The URL of a PostgreSQL server of this test run's own."""
    found = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb")) or [shutil.which("initdb")]
    if not found[-1]:
        pytest.skip("PostgreSQL is not installed")
    tools = Path(found[-1]).parent
    owner = "postgres" if os.geteuid() == 0 else None  # it refuses to run as root
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with tempfile.TemporaryDirectory(dir=memory_folder()) as folder:
        if owner:
            shutil.chown(folder, owner)

        def run(tool, *arguments):
            command = [tools / tool, "-D", f"{folder}/data", *arguments]
            subprocess.run(command, check=True, user=owner, cwd=folder, stdout=subprocess.DEVNULL)

        run("initdb", "-U", "frugal", "-A", "trust", "-E", "UTF8", "--no-sync", "--no-locale")
        options = f"-p {port} -k {folder} -c listen_addresses=127.0.0.1 -c fsync=off"
        run("pg_ctl", "start", "-w", "-l", f"{folder}/log", "-o", options)
        yield f"postgresql://frugal@127.0.0.1:{port}"
        run("pg_ctl", "stop", "-m", "immediate")


def administer(server, command):
    with closing(Database(f"{server}/postgres")) as admin, admin.engine.connect() as connection:
        connection.execution_options(isolation_level="AUTOCOMMIT").exec_driver_sql(command)


@pytest.fixture(scope="session")
def postgres_template(postgres):
    administer(postgres, "CREATE DATABASE prepared")
    make_tables(f"{postgres}/prepared")
    return "prepared"


@pytest.fixture(params=["sqlite", "postgresql"])
def any_settings(request, settings):
    """Settings for an empty database of each kind."""
    if request.param == "sqlite":
        yield settings
        return
    server, name = request.getfixturevalue("postgres"), f"test_{uuid.uuid4().hex}"
    is_bare = makes_its_own_tables(request)
    template = "template1" if is_bare else request.getfixturevalue("postgres_template")
    administer(server, f"CREATE DATABASE {name} TEMPLATE {template}")
    yield settings.model_copy(update={"database_url": f"{server}/{name}"})
    administer(server, f"DROP DATABASE {name} WITH (FORCE)")
