import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest
import sqlalchemy as sa

from app.domains.shop.backend import backend_for
from frugal.actions import actions, approvals, staff, tickets
from frugal.conversations import desk, search, threads
from frugal.cost import reports, requests
from frugal.errors import FrugalError
from frugal.session import Identity
from frugal.storage import contexts, migrations, transcript
from frugal.storage.database import Database
from frugal.turn.local import open_agent


def stored_version(settings):
    database = Database(settings.database)
    try:
        with database.begin() as connection:
            return connection.scalar(sa.select(migrations.database_format.c.version))
    finally:
        database.close()


def test_a_migration_runs_once_and_an_older_program_then_refuses(any_settings, monkeypatch):
    before, ran = stored_version(any_settings), []
    with monkeypatch.context() as newer:
        newer.setattr(migrations, "FORMAT", before + 1)
        newer.setitem(transcript.messages.info, "migrations", {before + 1: ran.append})
        assert [stored_version(any_settings), stored_version(any_settings)] == [before + 1] * 2
    assert len(ran) == 1
    with pytest.raises(FrugalError, match="Upgrade frugal-agent"):
        stored_version(any_settings)


def copy_to_postgresql(source, target):
    """The same tables and rows, as that release would have made them there."""
    stored = sa.MetaData()

    @sa.event.listens_for(stored, "column_reflect")
    def use_generic_type(_inspector, _table, column):
        is_time = isinstance(column["type"], sa.DateTime)
        column["type"] = sa.DateTime(timezone=True) if is_time else column["type"].as_generic()
        if isinstance(column["type"], sa.Boolean) and column.get("default"):
            column["default"] = f"'{column['default']}'"  # SQLite writes true as a bare 1

    with source.engine.connect() as old, target.engine.begin() as new:
        stored.reflect(old)
        stored.create_all(new)
        for table in stored.sorted_tables:
            counter = table.autoincrement_column
            columns = [each for each in table.c if each is not counter]
            if rows := old.execute(sa.select(*columns).order_by(counter)).mappings().all():
                new.execute(table.insert(), list(map(dict, rows)))


@pytest.fixture
def unpack(settings, any_settings):
    def run(version, *statements):
        shutil.unpack_archive(Path(__file__).parent / f"formats/{version}.zip", settings.home)
        with closing(Database(settings.database)) as old:
            with old.engine.begin() as connection:
                for statement in statements:
                    connection.exec_driver_sql(statement)
            if any_settings.database_url:
                with closing(Database(any_settings.database)) as new:
                    copy_to_postgresql(old, new)
        return any_settings

    return run


@pytest.mark.parametrize("version", [1, 2, 3])
async def test_data_in_each_format_opens_whole(unpack, version):
    async with open_agent(settings := unpack(version)) as agent:
        db, who = agent.kit.db, Identity("old", "c1")
        said = await db.run(transcript.read, "old", "refund")
        assert sum(message["role"] == "user" for message in said) == 6
        assert (await db.run(contexts.load, "old", "refund"))[0]["folds"]
        assert [ticket["customer"] for ticket in await db.run(tickets.queue, "old")] == ["c2"]
        await db.run(search.catch_up)
        assert [each.thread for each in await db.run(search.find, "old", "c2", 9, 99)] == ["ticket"]
        await desk.hand_back(agent.kit, "old", "ticket")
        assert "is back" in str(await db.run(transcript.read, "old", "ticket"))

        found = await agent.chat("Show me a kettle under 50", who, "refund")
        assert "Steel kettle" in found["reply"] and found["thread_usd"] > found["usd"] > 0
        assert (await agent.chat("Do you wrap gifts?", who, "refund"))["reply"] == "Yes, for free."
        [waiting] = await db.run(actions.find, id=found["pending"]["id"])
        assert (await approvals.settle(agent.kit, waiting, "desk", True))["status"] == "done"
        assert (await backend_for(db, "old").order("c1", "7001"))["refunded"] == 40
    assert stored_version(settings) == migrations.FORMAT


@pytest.mark.parametrize(
    ("change", "status"),
    [
        ("UPDATE frugal_actions SET text = 'Other words'", "done"),
        ("UPDATE frugal_orders SET refunded = 1000", "failed"),
    ],
)
async def test_an_approval_of_format_1_is_held_to_its_amount(unpack, change, status):
    async with open_agent(unpack(1, change)) as agent:
        [waiting] = await agent.kit.db.run(actions.queue)
        assert (await approvals.settle(agent.kit, waiting, "desk", True))["status"] == status


@pytest.mark.parametrize(
    ("status", "why", "after"),
    [
        ("waiting", "the tool states no amount", "waiting"),
        ("approved", "it could not be started: approve it again to retry", "waiting"),
        ("running", "the outcome is unknown: check before running it again", "unknown"),
    ],
)
async def test_an_open_action_of_format_2_can_be_decided_and_shows_no_call(
    unpack, status, why, after
):
    change = (
        f"UPDATE frugal_actions SET status = '{status}', why = '{why}', "
        "text = 'refund_order (order_id: 7001)' WHERE status = 'waiting'"
    )
    async with open_agent(unpack(2, change)) as agent:
        [action] = await agent.kit.db.run(actions.queue)
        assert (action["status"], action["text"]) == (after, "The change that you asked for.")
        decided = await approvals.settle(agent.kit, action, "desk", True, retry=after == "unknown")
        assert decided["status"] == "done"


async def test_staff_names_of_format_1_leave_the_transcript(unpack):
    signed = "json_set(message, '$.meta.staff', 'desk-1')"
    change = f"UPDATE frugal_messages SET message = {signed} WHERE thread = 'ticket' AND position"
    async with open_agent(unpack(1, change)) as agent:
        db = agent.kit.db
        assert [*(await db.run(staff.authors, "old", "ticket")).values()] == ["desk-1"]
        assert (await db.run(transcript.read, "old", "ticket"))[-1]["meta"]["staff"] is True


async def test_requests_of_format_2_join_the_ledger(unpack):
    refused = (
        "INSERT INTO frugal_requests (shop, thread, id, at, turn, model, purpose, outcome, error)"
        " VALUES ('old', 'trade', 'x', 1, 't', 'm', 'agent', 'rate', 'Slow down')"
    )
    with closing(Database(unpack(2, refused).database)) as db:
        first, *rest = await db.run(requests.calls_of, "old", "trade")
        assert (first["outcome"], first["error"], first["usd"]) == ("rate", "Slow down", 0)
        sent = [await db.run(requests.request_of, "old", "trade", each["request"]) for each in rest]
        assert len(sent) == 3 and sent[0]["tools"] and len(sent[0]["messages"]) == 7
        assert sent[1]["messages"][1:] == sent[0]["messages"][1:]  # stored as "the same again"
        assert (await db.run(reports.spending, "old", 0))[0]["calls"] == 11
        assert not sa.inspect(db.engine).has_table("frugal_requests")


def test_a_long_result_is_stored_small_and_read_whole(any_db):
    content = "\0" + '{"title":"玻璃水壶","price":60},' * 200
    result = {"role": "tool", "tool_call_id": "a", "content": content, "meta": {"tool": "search"}}
    with any_db.begin() as connection:
        threads.create(connection, Identity("s", "c"), "t", "shop")
        transcript.append(connection, "s", "t", [result])
        assert transcript.read(connection, "s", "t") == [result]
        stored = connection.exec_driver_sql("SELECT CAST(message AS TEXT) FROM frugal_messages")
        assert len(stored.scalar_one()) < len(content) / 10
        in_format_3 = '{"role": "tool", "content": null, "packed": "eJxTyk4tKclJVQIADKcCzg=="}'
        connection.exec_driver_sql(f"UPDATE frugal_messages SET message = '{in_format_3}'")
        assert transcript.read(connection, "s", "t") == [{"role": "tool", "content": "kettle"}]


def test_several_can_open_a_new_file_at_once(tmp_path):
    def mode(url):
        with closing(Database(url)) as database, database.engine.connect() as connection:
            return connection.exec_driver_sql("PRAGMA journal_mode").scalar_one()

    urls = [f"sqlite:///{tmp_path}/{number // 4}.db" for number in range(200)]
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(mode, urls)) == {"wal"}
