from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
import sqlalchemy as sa
from hypothesis import given
from hypothesis import strategies as st

from app.domains.shop.backend import backend_for
from frugal.shop import sample
from frugal.shop.store import catalog, index, tables, versions
from frugal.storage.database import Database

PRODUCTS = {
    "filter": {"title": "Kettle Filter", "price": 4},
    "descaler": {"title": "Descaler for kettles", "price": 3},
    "kettle": {"title": "Brew KX-200 Steel Kettle 1.7 l", "price": 40, "brand": "Acme", "stock": 2},
    "glass": {"title": "Brew KX-300 Glass Kettle, blue", "price": 60, "stock": 0},
    "secret": {"title": "Gold Kettle", "unpublished": True},
    "brush": {"title": "Bamboo Tooth Brush", "category": "Bath", "attributes": {"Bristle": "soft"}},
    "fridge": {"title": "Café Refrigerator", "description": "Chills bottles quietly."},
    "heater": {"title": "北屿60升电热水器一级能效", "price": 900},
    "phone": {"title": "星弧X9智能手机 黑色 全网通大电池", "price": 1999},
    "shell": {"title": "星弧手机壳", "price": 19},
}


def publish(db, products, after=""):
    catalog.publish(db, "s", {key: p | {"id": key} for key, p in products.items()}, after=after)


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    with closing(Database(f"sqlite:///{tmp_path_factory.mktemp('search')}/db")) as db:
        publish(db, PRODUCTS)
        yield backend_for(db, "s")


async def found(shop, query, **filters):
    rows = (await shop.search(query, **filters))["results"]
    return [row["id"] + "?" * ("match" in row) for row in rows]


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        *((query, "kettle") for query in ("KX-200", "kx200", "ＫＸ ２００", "acme", "1.7L kettle")),
        *((query, "brush") for query in ("toothbrushes", "soft brush", "do you have a brush?")),
        *((query, "fridge") for query in ("fridges", "cafe", "chilled bottle")),
        *((query, "heater") for query in ("热水器", "60L热水器", "有没有1000元以内的电热水器")),
        ("手机壳", "shell"),
        ("壳", "shell"),
        ("SHELL", "shell"),
    ],
)
async def test_finds_exactly(shop, query, expected):
    assert [key for key in await found(shop, query) if "?" not in key] == [expected]


async def test_the_thing_goes_before_its_accessories(shop):
    assert set((await found(shop, "kettles"))[:2]) == {"kettle", "glass"}
    assert (await found(shop, "kettle filter"))[0] == "filter"
    assert await found(shop, "手机") == ["phone", "shell"]


@pytest.mark.parametrize(
    "query",
    ["guitar", "steel guitar", "hair brush", "KX-999 kettle", "gold", "净水器", "洗衣机", "?!"],
)
async def test_nothing_rather_than_junk(shop, query):
    assert await shop.search(query) == {"total": 0, "results": []}


async def test_near_misses_are_marked(shop):
    assert await found(shop, "blue kettle") == ["glass", "kettle?"]
    assert set(await found(shop, "purple kettle for my office")) == {"glass?", "kettle?"}


async def test_filters(shop):
    assert set(await found(shop, "kettle", min_price=40, max_price=60)) == {"kettle", "glass"}
    assert await found(shop, "brew", in_stock=True) == ["kettle"]
    assert await found(shop, "", category="bath") == ["brush"]
    assert await found(shop, "steel", category="kettles") == ["kettle"]
    assert await found(shop, "brush", max_price=1000) == []
    assert (await shop.search("", limit=2))["total"] == len(PRODUCTS) - 1


@given(st.text() | st.text("kx-2.0 的壶升for'\"*:()\0"), st.integers(0, 40))
async def test_any_text_is_only_text(shop, query, limit):
    for result in (
        await shop.search(query, limit=limit),
        await shop.search("", category=query, limit=limit),
    ):
        assert len(result["results"]) == min(limit, result["total"])
        assert "secret" not in [row["id"] for row in result["results"]]


async def test_an_import_reaches_another_instance_whole_or_not_at_all(any_db, any_settings):
    shop = backend_for(any_db, "s")
    assert await found(shop, "mug") == []
    with closing(Database(any_settings.database)) as other:
        publish(other, {"a": {"title": "Mug"}})
        first = await shop.version()
        with pytest.raises(TypeError):  # after its products are written
            publish(other, {"broken": {"title": "Mug", "price": "?"}}, after=first)
        assert await found(shop, "mug") == ["a"]
        publish(other, {"b": {"title": "Mug"}}, after=first)
        with pytest.raises(versions.Overtaken):
            publish(other, {"c": {"title": "Mug"}}, after=first)
    assert (await found(shop, "mug"), await shop.product("a")) == (["b"], None)
    assert await found(backend_for(any_db, "t"), "mug") == []
    assert await any_db.run(lambda c: c.scalars(sa.select(tables.products.c.id)).all()) == ["b"]


@pytest.mark.parametrize("is_archive", [True, False])
async def test_an_index_of_another_format_is_built_again(db, monkeypatch, is_archive):
    publish(db, {"a": {"title": "Mug"}})
    data = b"".join(index.FORMAT.pack([])) if is_archive else b"a piece, as format 2 stored it"
    await db.run(lambda c: c.execute(tables.index_pieces.update().values(data=data)))
    monkeypatch.setattr(index.FORMAT, "digest", "newer")
    assert await found(backend_for(db, "s"), "mug") == ["a"]


async def test_the_sample_is_seeded_once_however_many_start(any_db):
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(sample.seed, [any_db] * 2))
    shop = backend_for(any_db, "sample")
    for query in ("蓝牙耳机", "手机", "headphones", "kettle"):
        assert len(await found(shop, query)) == 30
    assert len(await shop.orders("demo")) == 12
    version = await shop.version()
    await shop.cancel("demo", "1002", key="k")
    sample.seed(any_db)
    assert (await shop.version(), (await shop.order("demo", "1002"))["status"]) == (
        version,
        "cancelled",
    )
