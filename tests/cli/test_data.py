import json

import pytest
from typer.testing import CliRunner

from frugal.cli import build
from frugal.knowledge import faq
from frugal.shop import sample
from frugal.shop.store import catalog, orders


def run(*arguments, stdin=None):
    return CliRunner().invoke(build(), arguments, input=stdin)


def test_import_then_search(tmp_path):
    (tmp_path / "p.csv").write_text("id,Thing,price\n01,Mug,5.5\n02,Jug,\n03,,1\n")
    done = run("import", "catalog", "p.csv", "--shop", "s", "--map", "title=Thing", "--json")
    assert json.loads(done.stdout).items() >= {"imported": 2, "skipped": 1}.items()
    assert "line 4: no title" in done.stderr
    lines = run("search", "--shop", "s", "--json", stdin="mugs\njug\nsofa\n").stdout.splitlines()
    assert [(found["total"], found["results"]) for found in map(json.loads, lines)] == [
        (1, [{"id": "01", "title": "Mug", "price": 5.5}]),
        (1, [{"id": "02", "title": "Jug", "price": None}]),
        (0, []),
    ]


def test_the_sample_shop_is_there_at_once():
    assert len(run("search", "耳机", "--limit", "3").stdout.splitlines()) == 3


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("search mug --shop nowhere", "no catalogue for the shop 'nowhere'"),
        ("import faq missing.csv", "missing.csv"),
        ("import catalog p.csv --map price", "FIELD=COLUMN"),
        ("import orders p.csv --replace", "never removed"),
    ],
)
def test_mistakes_name_the_cause(arguments, cause):
    assert cause in str(run(*arguments.split()).exception)


@pytest.mark.parametrize("is_seeded", [True, False])
@pytest.mark.parametrize(
    ("kind", "name", "text"),
    [
        ("catalog", "a.csv", "id,title\n1,Mug"),
        ("orders", "a.csv", "order id,customer,status\n1,demo,paid"),
        ("faq", "a.csv", "question,answer\nOpen?,Yes."),
        ("docs", "a.md", "# Returns\nWithin a month."),
    ],
)
def test_no_sample_data_is_left_beside_real_data(db, tmp_path, is_seeded, kind, name, text):
    if is_seeded:
        sample.seed(db)
    (tmp_path / name).write_text(text)
    assert run("import", kind, name).exit_code == 0
    sample.seed(db)
    with db.begin() as connection:
        counts = {
            "catalog": len(catalog.everything(connection, "sample")),
            "orders": len(orders.newest(connection, "sample", "demo", 99)),
            "faq": len(faq.read(connection, "sample", "shop")),
        }
    assert counts == {each: int(each == kind) for each in counts}
