"""Sale-day conversations in the sample shop. Each turn has its words and what they mean."""

import tomllib
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cache
from itertools import cycle, islice
from math import inf
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory
from typing import Any

from frugal.settings import SAMPLE_SHOP
from frugal.shop import sample
from frugal.shop.store import catalog, orders
from frugal.storage.database import Database

Row = dict[str, Any]

WORDING = tomllib.loads(Path(__file__).with_name("traffic.toml").read_text("utf-8"))
GOODS = {
    "zh": ["蓝牙耳机", "蓝牙音箱", "机械键盘", "鼠标", "空气炸锅", "智能手表"],
    "en": ["headphones", "speaker", "keyboard", "mouse", "air fryer", "watch"],
}
# The attributes that each kind of question about a product asks for.
ASKED = {
    "zh": {"warranty": ("保修",), "origin": ("发货地",), "both": ("保修", "发货地")},
    "en": {
        "warranty": ("warranty",),
        "origin": ("ships_from",),
        "both": ("warranty", "ships_from"),
    },
}
# A thread opens with an order and ends with its refund. These turns repeat in between.
SHOPPING = "search product chat search more product chat search search product"
WITH_BUDGET = 0.75  # of searches
LEAST_MATCHES = 10  # products within a budget, so that there are always more to show


@dataclass(frozen=True)
class Turn:
    language: str
    order: str
    kind: str = ""
    text: str = ""
    query: str = ""  # with `limit`, the customer's latest search
    limit: float = inf
    place: int = 0  # in the latest list, of the product that is asked about
    attributes: tuple[str, ...] = ()

    def wants(self, product: Row) -> bool:
        return self.query in product["title"].lower() and product["price"] <= self.limit


Traffic = dict[str, list[Turn]]  # by customer


def sale_day(threads: int, length: int) -> Traffic:
    """Every second customer writes Chinese, and the others English."""
    chance, traffic = Random(length), Traffic()
    for number, language in enumerate(islice(cycle(WORDING), threads)):
        turn = Turn(language, order=str(chance.randrange(10**9, 10**10)))
        for kind in "order", *islice(cycle(SHOPPING.split()), length - 2), "refund":
            turn = _next_turn(turn, kind, chance)
            traffic.setdefault(f"c{number}", []).append(turn)
    return traffic


def _next_turn(last: Turn, kind: str, chance: Random) -> Turn:
    turn, words, form = replace(last, kind=kind), WORDING[last.language], kind
    if kind == "search":
        turn = replace(turn, query=chance.choice(GOODS[turn.language]), limit=inf)
        if chance.random() < WITH_BUDGET:
            prices = sorted(each["price"] for each in products().values() if turn.wants(each))
            turn = replace(turn, limit=chance.choice(prices[LEAST_MATCHES:]) + 1)
        else:
            form = "browse"
    elif kind == "product":
        form, attributes = chance.choice(list(ASKED[turn.language].items()))
        turn = replace(turn, place=chance.randrange(2), attributes=attributes)
    values = vars(turn) | {"place": chance.choice(words["places"][turn.place])}
    return replace(turn, text=chance.choice(words[form]).format_map(values))


@cache
def products() -> dict[str, Row]:
    with TemporaryDirectory() as folder, closing(Database(f"sqlite:///{folder}/db")) as db:
        sample.seed(db)
        with db.begin() as connection:
            return catalog.everything(connection, SAMPLE_SHOP)


def order_of(turn: Turn) -> Row:
    bought = {key: products()["AF101"][key] for key in ("id", "title", "price")}
    return {
        "order_id": turn.order,
        "status": "shipped",
        "tracking": f"SF{turn.order[::-1]}",
        "items": [bought | {"quantity": 1}],
        "amount": bought["price"],
        "currency": sample.CURRENCY,
    }


def install(traffic: Traffic, db: Database) -> None:
    sample.seed(db)
    placed = [order_of(turns[0]) | {"customer": name} for name, turns in traffic.items()]
    with db.begin() as connection:
        orders.save(connection, SAMPLE_SHOP, placed)
