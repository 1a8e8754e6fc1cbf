import json
import time
from datetime import date, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from app.domains.shop.backend import backend_for
from frugal.errors import FrugalError
from frugal.shop import sample
from frugal.shop.store import search

SHOPIFY = """\
Handle,Title,Body (HTML),Vendor,Type,Published,Option1 Name,Option1 Value,Variant SKU,\
Variant Inventory Tracker,Variant Inventory Qty,Variant Price,Image Src,Cost per item,Status
tee,Linen Shirt,<p>Cool &amp; <b>air</b>y</p><style>p{}</style>,Acme,Shirts,TRUE,Size,S,\
T-S,shopify,2,20.00,a.jpg,7.77,active
tee,,,,,,,XL,T-XL,shopify,0,24.00,,7.77,
tee,,,,,,,,,,,,b.jpg,,
cap,Linen Cap,,Acme,Hats,TRUE,Title,Default Title,,,0,9.00,,,active
new,Linen Scarf,,Acme,,TRUE,Title,Default Title,,,0,9.00,,,draft
old,Linen Belt,,Acme,,FALSE,Title,Default Title,,,0,9.00,,,active
"""
WOOCOMMERCE = """\
ID,Type,SKU,Name,Published,In stock?,Stock,Date sale price ends,Sale price,Regular price,\
Categories,Parent,Attribute 1 name,Attribute 1 value(s)
11,variation,h-r,Hoodie - Red,1,1,3,,42,45,,hood,Color,Red
10,variable,hood,Hoodie,1,1,,,,,Clothing > Hoodies,,Color,"Red, Blue"
12,variation,h-b,Hoodie - Blue,1,0,,2020-01-31,30,45,,id:10,Color,Blue
13,variation,h-g,Hoodie - Gold,0,1,,,,5,,id:10,Color,Gold
20,simple,,Beanie,-1,1,,,,18,,,,
30,variation,,Sock - Red,1,1,,,,4,,id:99,,
"""


async def ids(shop, query="", **filters):
    return {row["id"] for row in (await shop.search(query, **filters))["results"]}


async def test_shopify(load, shop):
    assert load("catalog", SHOPIFY).skipped == []
    assert await shop.product("tee") == {
        "id": "tee",
        "title": "Linen Shirt",
        "brand": "Acme",
        "category": "Shirts",
        "description": "Cool & airy",
        "price": 20,
        "max_price": 24,
        "stock": 2,
        "variants": [
            {"id": "T-S", "title": "S", "price": 20, "stock": 2},
            {"id": "T-XL", "title": "XL", "price": 24, "stock": 0},
        ],
    }
    assert await ids(shop, "linen", in_stock=True) == {"tee", "cap"}
    assert await ids(shop, "t-xl") == await ids(shop, min_price=22) == {"tee"}
    assert await shop.product("new") is await shop.product("old") is None


async def test_woocommerce(load, shop):
    assert load("catalog", WOOCOMMERCE).skipped == [
        ("line 7", "its parent id:99 is neither in the file nor stored")
    ]
    variants = (await shop.product("10"))["variants"]
    assert [(v["title"], v["price"], v["stock"]) for v in variants] == [
        ("Red", 42, 3),
        ("Blue", 45, 0),
    ]
    assert await ids(shop) == await ids(shop, category="hoodie") == {"10"}


@pytest.mark.parametrize("draft", ["-1", "-1.0", "−1", "(1)", "1-"])
async def test_a_draft_stays_hidden_in_any_number_format(load, shop, draft):
    load("catalog", f"id,name,published\n1,Mug,1\n2,Cup,{draft}")
    assert await ids(shop) == {"1"}


async def test_json_with_variants(load, shop):
    variants = [{"sku": "a", "title": "S", "price": "5"}, {"sku": "b", "title": "M", "price": 6}]
    load("catalog", json.dumps({"products": [{"id": 1, "title": "Sock", "variants": variants}]}))
    assert [each["price"] for each in (await shop.product("1"))["variants"]] == [5, 6]


async def test_chinese_export_with_no_title(load, shop):
    text = "手机报价单\n品牌,型号,内存,价格,进货价\n"
    text += '星弧,X9,8GB,"¥1,299.00",800\n星弧,X7,6GB,暂无报价,500\n'
    load("catalog", text)
    load("catalog", text.replace("1,299", "1,199"))
    rows = (await shop.search("星弧"))["results"]
    assert {r["title"]: r.get("price") for r in rows} == {"星弧 X9 8GB": 1199, "星弧 X7 6GB": None}
    assert await ids(shop, "800") == set()


def test_skipped_rows_have_line_and_reason(load):
    text = "id,title,price\n1,Mug,5\n1,Cup,6\n,Jug,7\n2,,8\n3,Pan,-1\n4,Pot,soon\n"
    text += "1.2E+17,Wok,9\n5,A,B,3"
    report = load("catalog", text)
    reasons = dict(report.skipped)
    expected = [
        "same product",
        "no id",
        "no title",
        "range",
        "not a number",
        "rounded",
        "more cells",
    ]
    assert report.imported == 1
    assert all(word in reasons[f"line {line}"] for line, word in enumerate(expected, 3))


async def test_a_second_import_changes_only_what_it_states(load, shop):
    load("catalog", "id,title,price,status,Colour\n1,Mug,5,active,red\n2,Cup,6,draft,\n3,Jug,7,,\n")
    before = await shop.version()
    load("catalog", "id,price\n1,4.5\n2,1\n")
    assert await shop.version() != before
    mug = {"id": "1", "title": "Mug", "price": 4.5, "attributes": {"Colour": "red"}}
    assert await shop.product("1") == mug
    assert await ids(shop) == {"1", "3"}
    load("catalog", "id,title\n4,Pan\n", replace=True)
    assert await ids(shop) == {"4"}


async def test_a_file_with_nothing_usable_changes_nothing(load, shop):
    load("catalog", "id,title\n1,Mug\n")
    with pytest.raises(FrugalError, match="line 2: no title"):
        load("catalog", "id,title\n2,\n", replace=True)
    assert await ids(shop) == {"1"}


@pytest.mark.parametrize("seeded_first", [True, False])
async def test_an_operators_products_displace_the_samples(load, db, seeded_first):
    if seeded_first:
        sample.seed(db)
    load("catalog", "id,title\n1,Mug\n", shop="sample")
    sample.seed(db)
    assert await ids(backend_for(db, "sample")) == {"1"}


async def variants(shop, key):
    return [
        (v["title"], v.get("price"), v.get("stock")) for v in (await shop.product(key))["variants"]
    ]


@pytest.mark.parametrize(
    ("text", "large"),
    [
        ("Variant SKU,Variant Inventory Qty\nT-XL,7", (24, 7)),
        ("Handle,Variant SKU,Variant Price\ntee,T-XL,30", (30, 0)),
        ("Handle,Option1 Value,Variant Price\ntee,XL,30", (30, 0)),
        (
            "Handle,SKU,Location,Available\ntee,T-XL,A,3\ntee,T-XL,B,4",
            (24, 7),
        ),
        ("source_code,sku,status,quantity\na,T-XL,1,7\nb,T-XL,0,9", (24, 7)),
        ("Handle,Variant SKU,Variant Inventory Policy\ntee,T-XL,continue", (24, None)),
        ('[{"sku": "T-XL", "price": 30}, {"sku": "T-S", "sale_price": 20}]', (30, 0)),
    ],
)
async def test_one_variant_changes_and_nothing_else(load, shop, text, large):
    load("catalog", SHOPIFY)
    assert load("catalog", text).skipped == []
    assert await variants(shop, "tee") == [("S", 20, 2), ("XL", *large)]
    assert await ids(shop) == {"tee", "cap"}


def test_one_price_for_several_variants_is_not_guessed(load):
    load("catalog", SHOPIFY)
    with pytest.raises(FrugalError, match="name one by its SKU"):
        load("catalog", "handle,price\ntee,5")


async def test_an_empty_sale_price_ends_the_sale_and_erases_nothing(load, shop):
    load("catalog", "id,title,price,sale price,brand\n1,Mug,10,8,Acme")
    load("catalog", "id,sale price,price,brand\n1,,,")
    assert await shop.product("1") == {"id": "1", "title": "Mug", "price": 10, "brand": "Acme"}


async def test_a_sale_is_judged_when_the_customer_asks(load, shop, monkeypatch):
    day, zone = date.today() + timedelta(5), ZoneInfo("Asia/Tokyo")
    load(
        "catalog",
        f"id,title,price,sale price,sale start,sale end\n1,Mug,10,8,{day},{day}",
        timezone=zone,
    )
    start, versions = datetime.fromisoformat(f"{day}T00:00+09:00").timestamp(), set()
    for seconds, price in [(-1, 10), (0, 8), (86_399, 8), (86_400, 10)]:
        monkeypatch.setattr(time, "time", lambda now=start + seconds: now)
        [row] = (await shop.search("mug"))["results"]
        assert row["price"] == (await shop.product("1"))["price"] == price
        assert await ids(shop, max_price=9) == ({"1"} if price == 8 else set())
        versions.add(await shop.version())
    assert len(versions) == 3


MAGENTO = """\
sku,product_type,name,product_online,visibility,price,special_price,special_price_to_date,qty,\
is_in_stock,additional_attributes,configurable_variations
H-S,simple,Hoodie-S,1,Not Visible Individually,50,30,3/4/21,9,1,"material=Wool,cost=11",
H-M,simple,Hoodie-M,1,Not Visible Individually,52,,,9,0,"material=Wool,cost=12",
H,configurable,Hoodie,1,"Catalog, Search",,,,0,1,,"sku=H-S,size=S|sku=H-M,size=M"
B,simple,Bag,2,"Catalog, Search",9,,,9,1,,
"""


@pytest.mark.parametrize("children_first", [False, True])
async def test_magento(load, shop, children_first):
    header, *rows = MAGENTO.splitlines()
    for part in (rows[:2], rows[2:]) if children_first else [rows]:
        assert load("catalog", "\n".join([header, *part])).skipped == []
    load("catalog", "sku,qty\nH-M,9")
    assert await variants(shop, "H") == [("S", 50, 9), ("M", 52, 0)]
    assert ((await shop.product("H"))["attributes"], await ids(shop)) == (
        {"material": "Wool"},
        {"H"},
    )


async def test_a_google_feed(load, shop):
    text = "id\titem_group_id\ttitle\tcolor\tsize\tprice\tsale_price\tsale_price_effective_date"
    text += "\tavailability\timage_link\tcost_of_goods_sold\n"
    past = "2020-02-24T13:00-0800/2020-02-29T15:30-0800"
    text += f"a\tG\tTee\tBlue\tS\t60.00 SEK\t9.00 SEK\t{past}\tin_stock\thttps://x.test/a.jpg\t7\n"
    text += "b\tG\tTee\tRed\tM\t70.00 SEK\t\t\tout_of_stock\t\t7\n"
    load("catalog", text)
    load("catalog", "id,price\nb,75")
    assert await variants(shop, "G") == [("Blue / S", 60, None), ("Red / M", 75, 0)]
    product = await shop.product("G")
    assert (product["currency"], product["image"]) == ("SEK", "https://x.test/a.jpg")
    assert await ids(shop, "blue") == await ids(shop) == {"G"}


async def test_woocommerce_in_chinese(load, shop):
    text = "ID,类型,名称,已发布,有货？,促销价格,常规售价,属性 1 名称,属性 1 值,属性 1 可见\n"
    load(
        "catalog",
        text
        + "1,simple,壶,1,0,8,10,材质,钢,0\n2,simple,杯,-1,1,,5,,,\n3,simple,锅,1,1,,5,涂层,无,1",
    )
    assert await shop.product("1") == {"id": "1", "title": "壶", "price": 8, "stock": 0}
    assert (await shop.product("2"), (await shop.product("3"))["attributes"]) == (
        None,
        {"涂层": "无"},
    )


async def test_a_cost_is_not_taken_for_the_price(load, shop):
    load("catalog", "id,title,Price (wholesale)\n1,Mug,2")
    assert await shop.product("1") == {"id": "1", "title": "Mug"}


async def test_shopifys_attributes_are_the_products_or_each_variants(load, shop):
    text = "Handle,Title,Option1 Value,Variant Price,Variant Grams,"
    load(
        "catalog",
        text + "Fabric (product.metafields.shopify.fabric)\nt,Tee,S,5,90,silk\nt,,M,5,99,",
    )
    tee = await shop.product("t")
    assert tee["attributes"] == {"Fabric": "silk"}
    assert [each["attributes"] for each in tee["variants"]] == [{"Grams": "90"}, {"Grams": "99"}]


async def test_a_column_is_private_unless_known_or_named(load, shop):
    text = "id,title,COGS,Buy price,拿货价,Material cost,Screen size (in),颜色,Grip\n"
    text += "1,Mug,1,2,3,4,5,红,soft"
    notes = load("catalog", text).notes
    assert (
        "Private (--show COLUMN shows one): COGS, Buy price, 拿货价, Material cost, Grip." in notes
    )
    assert list((await shop.product("1"))["attributes"]) == ["Screen size (in)", "颜色"]
    load("catalog", text, show=["grip"], hide=["颜色"])
    load("catalog", text.replace("soft", "firm"))  # the choices are remembered
    assert (await shop.product("1"))["attributes"] == {"Screen size (in)": "5", "Grip": "firm"}
    with pytest.raises(FrugalError, match="no column 'Gripp'"):
        load("catalog", text, show=["Gripp"])


@pytest.mark.parametrize(
    ("header", "cells", "price", "currency"),
    [
        ("price", "£500.00", 500, "GBP"),
        ("price", "Rp 15.000", 15000, "IDR"),
        ("price", "$5", 5, "$"),
        ("price,currency", "$5,cad", 5, "CAD"),
        ("price_chf", "5.-", 5, "CHF"),
        ("价格（元）", "5", 5, "CNY"),
    ],
)
async def test_a_price_keeps_its_currency(load, shop, header, cells, price, currency):
    load("catalog", f"id,title,{header}\n1,Mug,{cells}")
    [row] = (await shop.search("mug"))["results"]
    assert (row["price"], row["currency"]) == (price, currency)


@pytest.mark.parametrize(
    "header", ["Sale valid until", "promo_end_date", "Discount to", "特价截止日"]
)
async def test_a_sales_end_under_any_name(load, shop, header):
    load("catalog", f"id,title,price,sale price,{header}\n1,A,100,80,2020-01-01")
    assert (await shop.product("1"))["price"] == 100


@pytest.mark.parametrize(
    ("headers", "cells", "changes"),
    [
        ("On hand", "9", {"stock": 9}),
        ("On hand,Available", "9,7", {"stock": 7}),
        ("stock,currency", "4,EUR", {"stock": 4}),
        ("sale price", "€8", {"price": 8, "currency": "EUR"}),
        ("价格(分)", "1250", {"price": 12.5}),
        ("sale price,Valid Until", "8,2020-01-31", {}),
        ("Description (staff only)", "Slow seller", {}),
    ],
)
async def test_a_later_export_in_other_words(load, shop, headers, cells, changes):
    load("catalog", "id,title,price,stock\n1,Mug,£10,3\n")
    before = await shop.product("1")
    load("catalog", f"id,{headers}\n1,{cells}\n")
    assert await shop.product("1") == before | changes


async def test_an_option_is_the_same_in_any_case(load, shop):
    load("catalog", "Handle,Title,Option1 Name,Option1 Value,Price\nt,Tee,Size,S,1\nt,,,M,1\n")
    load("catalog", "handle,size,price\nt,M,2\n")
    variants = (await shop.product("t"))["variants"]
    assert [(each["title"], each["price"]) for each in variants] == [("S", 1), ("M", 2)]


async def test_a_project_adds_its_own_headers_and_synonyms(
    load, shop, monkeypatch, tmp_path, request
):
    (words := tmp_path / "app/domains/shop/words.toml").parent.mkdir(parents=True)
    words.write_text('synonyms = ["Settee / sofa"]\nheaders.catalog.price = ["Web tariff", "Cost"]')
    monkeypatch.setattr("frugal.project.folder", lambda: tmp_path)
    search._synonyms.cache_clear()
    request.addfinalizer(search._synonyms.cache_clear)
    load("catalog", "id,title,price,WEB TARIFF\n1,Green sofa,1,2\n2,Red couch,3,4")
    assert [row["price"] for row in (await shop.search("settees"))["results"]] == [2]
    assert (await shop.search("sofa"))["total"] == 2
    words.write_text('headers.catalog.prize = ["Web tariff"]')
    with pytest.raises(FrugalError, match="no field 'prize'"):
        load("catalog", "id,title\n1,Mug")
