import pytest

from frugal.conversations import inbox, retention, search, threads
from frugal.session import Identity
from frugal.storage import transcript

SAID = {
    "pot": [
        "Bonjour, je suis ÉMILE Straße",
        "My order came today. " * 9 + "The teapot is cracked!",
    ],
    "zh": ["我的茶壶裂了，想退款", "订单Ａ1003"],
    "other": ["Is the teapot blue?", "壶嘴是茶色的吗"],
}


def add(connection, thread, *texts, shop="s"):
    threads.create(connection, Identity(shop, f"buyer-{thread}"), thread, "shop")
    said = [{"role": "user", "content": text, "meta": {"id": "1"}} for text in texts]
    transcript.append(connection, shop, thread, said)


def found(connection, query, after=None):
    while search.catch_up(connection):
        pass
    return inbox.page(connection, "s", "approvals", query, after)


def test_any_case_any_order_any_folder_and_chinese(any_db):
    with any_db.begin() as connection:
        for thread, texts in SAID.items():
            add(connection, thread, *texts)
        add(connection, "foreign", "teapot cracked", shop="another")
        for query, expected in {
            "émile": "pot",
            "emile STRASSE": "pot",
            "cracked teapot": "pot",
            "crack Émile": "pot",
            "teapot": "other pot",
            "茶壶": "zh",
            "退款 茶壶": "zh",
            "壶": "other zh",
            "a1003": "zh",
            "buyer-zh": "zh",
            "from:buyer-pot": "pot",
            "zh": "zh",
            "teapot green": "",
            "\\' \" * :* & ! ( ‘": "",
            'teapot" OR "blue': "",
        }.items():
            names = [each["thread"] for each in found(connection, query)["threads"]]
            assert names == expected.split(), query
        [row] = found(connection, "teapot cracked")["threads"]
        assert row["match"].startswith("…") and row["match"].endswith("The teapot is cracked!")

        add(connection, "pot", "It was green")
        assert found(connection, "teapot")["threads"][0]["thread"] == "pot"
        assert len(found(connection, "teapot green")["threads"]) == 1


def test_results_are_paged_and_a_huge_thread_is_indexed(any_db, monkeypatch):
    monkeypatch.setattr(search, "THREADS_AT_ONCE", 7)
    with any_db.begin() as connection:
        add(connection, "huge", " ".join(f"{number:é>60}"[::-1] for number in range(12_000)))
        for number in range(40):
            add(connection, f"t{number}", "kettle")
        first = found(connection, "kettle")
        second = found(connection, "kettle", first["next"])
    names = [each["thread"] for each in first["threads"] + second["threads"]]
    assert names == [f"t{number}" for number in reversed(range(40))] and not second["next"]


async def test_forget_erases_the_index_s_words(db, settings):
    async def no_checkpoints(*_):
        pass

    for thread, text in ("gone", "zanzibar"), ("kept", "kettle"), ("gone", "quokka kettle"):
        await db.run(add, thread, text)
        await db.run(search.catch_up)
    await retention.erase(db, "s", ["gone"], no_checkpoints)
    assert [each["thread"] for each in (await db.run(found, "kettle"))["threads"]] == ["kept"]
    stored = b"".join(path.read_bytes() for path in settings.home.glob("frugal.db*"))
    assert b"kettle" in stored and b"anzibar" not in stored and b"uokka" not in stored


async def test_a_transaction_after_a_poll_still_rolls_back(any_db):
    def add_and_fail(connection):
        add(connection, "undone", "hello")
        raise ValueError

    assert not (await any_db.read(inbox.of_customer, "s", "buyer", "shop"))["threads"]
    with pytest.raises(ValueError):
        await any_db.run(add_and_fail)
    assert not await any_db.read(threads.listing, "s")
