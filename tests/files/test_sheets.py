import csv
import io
import json
import zipfile
from datetime import date
from decimal import Decimal
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from frugal.errors import FrugalError
from frugal.files.cells import DayReader, Exact, currency_in, number_reader
from frugal.files.sheets import read_sheet

ALIASES = {"id": ["id", "编号"], "name": ["name", "名称"], "price": ["price", "cost", "价格"]}
CLEAN = "id,name,price\n007,水壶,12.50\n8,Café mug,3\n"
ROWS = [
    {"id": "007", "name": "水壶", "price": "12.50"},
    {"id": "8", "name": "Café mug", "price": "3"},
]


@pytest.fixture
def read(tmp_path):
    def from_content(content, **options):
        path = tmp_path / "table.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        sheet = read_sheet(path, ALIASES, **options)
        return SimpleNamespace(**vars(sheet), records=list(sheet.records))

    return from_content


def workbook(**sheets):
    def cell(value):
        if isinstance(value, str):
            return f'<c t="inlineStr"><is><t>{value}</t></is></c>'
        return f"<c><v>{value}</v></c>"

    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as book:
        listed = "".join(f'<sheet name="{name}" r:id="{name}"/>' for name in sheets)
        links = "".join(
            f'<Relationship Id="{name}" Type="x/worksheet" Target="worksheets/{name}.xml"/>'
            for name in sheets
        )
        root = (
            '<Relationship Id="b" Type="x/relationships/officeDocument" Target="xl/workbook.xml"/>'
        )
        book.writestr("_rels/.rels", f"<Relationships>{root}</Relationships>")
        book.writestr("xl/workbook.xml", f"<workbook><sheets>{listed}</sheets></workbook>")
        book.writestr("xl/_rels/workbook.xml.rels", f"<Relationships>{links}</Relationships>")
        for name, rows in sheets.items():
            body = "".join(f"<row>{''.join(map(cell, row))}</row>" for row in rows)
            xml = f"<worksheet><sheetData>{body}</sheetData></worksheet>"
            book.writestr(f"xl/worksheets/{name}.xml", xml)
    return data.getvalue()


@pytest.mark.parametrize(
    "content",
    [
        *(CLEAN.encode(encoding) for encoding in ("utf-8", "utf-8-sig", "utf-16", "gb18030")),
        *(CLEAN.replace(",", separator) for separator in "\t;|"),
        *(CLEAN.replace("\n", end) for end in ("\r\n", "\r", "\n,,\n\n")),
        "Stock list, January\n\n" + CLEAN,
        "编号,名称,价格（元）\n" + CLEAN,
        CLEAN.replace("id,name,price", " ID , Name ,PRICE (USD)"),
        CLEAN.replace("id,name,price", "id,name,Money\n,,price"),
        CLEAN.replace("007", '="007"'),
        json.dumps(ROWS, indent=2),
        json.dumps({"code": 0, "data": {"rows": ROWS}}),
        "\n".join(map(json.dumps, ROWS)),
    ],
)
def test_every_way_of_saving_gives_the_same_rows(read, content):
    assert [record.values for record in read(content).records] == ROWS


@pytest.mark.parametrize("name", ["杯", "包邮吗", "微波炉", "男士皮鞋", "螺蛳粉礼盒装"])
@pytest.mark.parametrize("encoding", ["utf-8", "gb18030"])
def test_a_little_chinese_is_decoded(read, name, encoding):
    assert read(f"id,name\n1,{name}\n".encode(encoding)).records[0]["name"] == name


@given(st.lists(st.text('ab ,;"\n壶', min_size=1).map(lambda text: f"x{text}x"), min_size=1))
def test_any_cell_survives(read, names):
    text = io.StringIO()
    csv.writer(text).writerows([["id", "name"], *enumerate(names)])
    assert [record["name"] for record in read(text.getvalue()).records] == names


def test_rows_know_their_line_and_their_fault(read):
    records = read('id,name\n1,"two\nlines"\n\n2,red, large\n').records
    assert [(r.where, r.is_too_long) for r in records] == [("line 2", False), ("line 5", True)]


def test_a_workbook_gives_all_sheets_of_one_shape(read):
    header = ["id", "name", "price"]
    sheet = read(
        workbook(
            Help=[["Fill in the next sheets"]],
            A=[header, [100112573665, "kettle", 1.299]],
            B=[["ID", "Name", "Cost"], [123456789012345678, "mug", 0.1 + 0.2]],
        )
    )
    assert [(r["id"], r["price"]) for r in sheet.records] == [
        ("100112573665", "1.299"),
        ("1.23456789012346e+17", "0.3"),
    ]
    assert (sheet.records[1].where, sheet.unread) == ("sheet B, row 2", ["sheet Help"])


def test_json_keeps_long_ids_and_spreads_nested_rows(read):
    text = '{"id": 12345678901234567890, "items": [{"size": "S"}, {"size": "M"}]}'
    records = read(text, nested={"items": "item"}).records
    assert [(r["id"], r.others) for r in records] == [
        ("12345678901234567890", {"item size": size}) for size in "SM"
    ]


def test_the_better_name_wins_and_a_tie_must_be_settled(read):
    assert read("id,cost,price\n1,2,3").columns["price"] == "price"
    tie = "id,Price (USD),Price (EUR)\n1,2,3"
    with pytest.raises(FrugalError, match="--map 'price="):
        read(tie)
    assert read(tie, chosen={"price": "price (eur)"}).records[0]["price"] == "3"


@pytest.mark.parametrize(
    ("content", "chosen", "cause"),
    [
        ("", {}, "empty"),
        ('id,name\n1,"open\n2,b\n', {}, "line 2"),
        ('{"id": 1}\n{"id": }', {}, "line 2"),
        ("[" * 100_000, {}, "Cannot read"),
        (b"PK\x03\x04broken", {}, "damaged"),
        (b"\x89PNG\0\0\0\x0dIHDR\0", {}, "not text"),
        (CLEAN, {"price": "Retail"}, "no column 'Retail'"),
        (CLEAN, {"prize": "price"}, "no field 'prize'"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_bad_files_name_the_cause(read, content, chosen, cause):
    with pytest.raises(FrugalError, match=cause):
        read(content, chosen=chosen)


@pytest.mark.parametrize("text", ["¥1,299.00", "1.299,00 €", "１２９９元", "USD 1 299", "1,299"])
def test_numbers(text):
    assert number_reader([text])(text) == 1299


def test_a_column_settles_the_decimal_mark():
    assert number_reader(["1.299", "4,50"])("1.299") == 1299
    assert number_reader(["4,50"])(Exact("1.299")) == Decimal("1.299")
    with pytest.raises(ValueError, match="may be"):
        number_reader(["1.299"], likely_mark="")("1.299")
    with pytest.raises(ValueError, match="not a number"):
        number_reader([])("2 for 5")


@pytest.mark.parametrize(
    "text",
    [
        *("2026-01-31T09:00Z", "2026年1月31日", "2026年1月31日 下午2:00", "2026/1/31 9:00:00"),
        *("31/01/2026", "1/31/2026", "31.01.26", "1/31/26 2:00 PM", "Jan 31, 2026", "31-JAN-26"),
        *("20260131", "46053", "1769850000", "2026/1/31(周六)"),
    ],
)
def test_days(text):
    assert DayReader([text]).moment(text).date() == date(2026, 1, 31)


@pytest.mark.parametrize(
    "text", ["1/31/26 2:05 PM", "2026年1月31日 下午2:05", "31.01.2026 14:05:00"]
)
def test_times(text):
    assert str(DayReader([text]).moment(text)) == "2026-01-31 14:05:00"


def test_a_short_year_is_of_this_century():
    assert DayReader([]).day("12/31/99") == date(2099, 12, 31)


def test_a_day_is_not_guessed():
    assert DayReader(["25/02/2026"]).day("01/02/2026") == date(2026, 2, 1)
    with pytest.raises(ValueError, match="two ways"):
        DayReader(["01/02/2026"]).day("01/02/2026")


@pytest.mark.parametrize(
    "layout", ["[{}]", '{{"page": [{{"n": 1}}], "data": {{"rows": [{}]}}, "end": 1}}']
)
def test_the_longest_json_list_holds_the_records(read, layout):
    text = layout.format(",\n".join(json.dumps({"id": n, "name": "x" * 20}) for n in range(99)))
    assert [record["id"] for record in read(text).records] == list(map(str, range(99)))
    with pytest.raises(FrugalError, match="bad JSON on line 99"):
        read(text.replace("98", "?"))


def test_the_encoding_is_found_however_late_it_shows(read):
    text = "id,name\n" + f"1,{'x' * 9999}\n" * 120 + "2,微波炉\n"
    assert read(text.encode("gb18030")).records[-1]["name"] == "微波炉"


def test_columns_with_no_header_can_be_chosen_by_place(read):
    for content in "7,mug,3\n8,cup,4", '[[7, "mug", 3], [8, "cup", 4]]':
        records = read(content, chosen={"name": "column 2 of 3"}).records
        assert [record["name"] for record in records] == ["mug", "cup"]


def test_a_first_row_of_words_is_no_second_header(read):
    assert len(read("id,name\nname,id\n").records) == 1


@pytest.mark.parametrize(
    ("encoding", "names"),
    [
        ("shift_jis", ["ステンレス水筒", "抹茶", "炊飯器"]),
        ("cp932", ["包丁①", "綿のシャツ"]),
        ("big5", ["不鏽鋼保溫杯", "鳳梨酥禮盒"]),
        ("euc_kr", ["무선 이어폰", "전기밥솥"]),
        ("cp1252", ["Pañuelo"]),
        ("cp1252", ["Café mug"]),
        ("utf-16-le", ["水壶", "mug"]),
    ],
)
def test_other_encodings(read, encoding, names):
    text = "id,name\n" + "".join(f"{n},{name}\n" for n, name in enumerate(names))
    assert [record["name"] for record in read(text.encode(encoding)).records] == names


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-16-le", "gb18030"])
@pytest.mark.parametrize("indent", [None, 1])
def test_a_file_is_longer_than_the_part_that_shows_its_encoding(read, encoding, indent):
    text = json.dumps([{"name": "不锈钢水壶" * 30}] * 500, ensure_ascii=False, indent=indent)
    assert {record["name"] for record in read(text.encode(encoding)).records} == {"不锈钢水壶" * 30}


def test_json_as_python_writes_it(read):
    rows = [{"id": 1, "name": 'a": NaN \ud83d\ude00', "price": float("nan")}, {"price": 1.299}]
    first, second = read("\ufeff" + json.dumps({"item": rows})).records
    assert first.values == {"id": "1", "name": 'a": NaN 😀', "price": ""}
    assert isinstance(second["price"], Exact) and second["price"] == "1.299"


@pytest.mark.parametrize(
    ("text", "currency"),
    [("5 zł", "PLN"), ("A$5", "AUD"), ("$5", "$"), ("¥5", "¥"), ("5美元", "USD"), ("5 chf", "CHF")],
)
def test_currencies(text, currency):
    assert currency_in(text) == currency
