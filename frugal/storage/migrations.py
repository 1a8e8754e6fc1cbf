"""Brings stored tables up to this release's format.

A domain's tables are declared only once the domain is loaded, so each table has its own format
number. A table that is behind gets the columns and indexes that it lacks. If its rows must change
too, declare it with `info={"migrations": {2: function}}`, where `function(connection)` turns rows
of format 1 into rows of format 2.
"""

from collections.abc import Sequence

import sqlalchemy as sa

from frugal.errors import FrugalError

FORMAT = 3  # raise it in any release that changes a stored shape
SCHEMA_LOCK = 0x66727567

_own = sa.MetaData()
database_format = sa.Table("frugal_format", _own, sa.Column("version", sa.Integer))
table_formats = sa.Table(
    "frugal_table_formats",
    _own,
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("version", sa.Integer, nullable=False),
)


def bring_up_to_date(connection: sa.Connection, tables: Sequence[sa.Table]) -> None:
    if not _behind(connection, tables):
        return
    # Several processes may start at once. The first does the work, and the others find none left.
    is_sqlite = connection.dialect.name == "sqlite"
    connection.exec_driver_sql(
        "BEGIN IMMEDIATE" if is_sqlite else f"SELECT pg_advisory_xact_lock({SCHEMA_LOCK})"
    )
    _own.create_all(connection)
    behind = _behind(connection, tables)
    for table, stored in behind.items():
        _add_what_is_missing(connection, table) if stored else table.create(connection)
    for table, stored in behind.items():
        for version, migrate in sorted(table.info.get("migrations", {}).items()):
            if stored and version > stored:
                migrate(connection)
        connection.execute(table_formats.delete().filter_by(name=table.name))
        connection.execute(table_formats.insert(), {"name": table.name, "version": FORMAT})
    connection.execute(database_format.delete())
    connection.execute(database_format.insert(), {"version": FORMAT})


def _behind(connection: sa.Connection, tables: Sequence[sa.Table]) -> dict[sa.Table, int]:
    """The tables that need work, each with its stored format, or 0 if it is not stored yet."""
    present = sa.inspect(connection).get_table_names()
    newest = database_format.name in present and connection.scalar(database_format.select())
    if newest and newest > FORMAT:
        raise FrugalError(
            f"The database has format {newest}, and this version reads up to {FORMAT}. "
            "Upgrade frugal-agent."
        )
    stored = dict.fromkeys(present, 1)  # format 1 had one number for the whole database
    if table_formats.name in present:
        stored |= {row.name: row.version for row in connection.execute(table_formats.select())}
    return {each: stored.get(each.name, 0) for each in tables if stored.get(each.name) != FORMAT}


def _add_what_is_missing(connection: sa.Connection, table: sa.Table) -> None:
    stored = {column["name"] for column in sa.inspect(connection).get_columns(table.name)}
    for column in table.c:
        if column.name not in stored:
            declaration = sa.schema.CreateColumn(column).compile(connection)
            connection.exec_driver_sql(f"ALTER TABLE {table.name} ADD COLUMN {declaration}")
    for index in table.indexes:
        index.create(connection, checkfirst=True)
