import pytest
from hypothesis import given
from hypothesis import strategies as st

from app.domains.shop.domain import domain
from frugal.routing.rules import CORE_FILES, Rules
from frugal.shop.wording import LAST, Wording

RULES = Rules([*CORE_FILES, *domain.rules])


@pytest.mark.parametrize(
    ("text", "query", "low", "high"),
    [
        ("Do you have any speakers between 100 and 300?", "speakers", 100, 300),
        (
            "Actually, let's switch to air fryers, no more than $1,299.50",
            "air fryers",
            None,
            1299.5,
        ),
        ("any laptops around 5k?", "laptops", 4000, 6000),
        ("keyboards over 300 please", "keyboards", 300, None),
        ("幫我找一下藍牙耳機，預算一千五", "藍牙耳機", None, 1500),
        ("想买个充电宝，一百到两百之间", "充电宝", 100, 200),
        ("有有线耳机吗，别超过三百零五块", "有线耳机", None, 305),
        ("一万二以内的美的空调有哪些", "美的空调", None, 12000),
        ("不低于２００元的智能手表", "智能手表", 200, None),
        ("预算改成500", "", None, 500),
        ("I need a laptop under 2 kg", None, None, None),
        ("有没有500ml以内的水壶", None, None, None),
        ("I want a keyboard but not a wireless one", None, None, None),
        ("有没有优惠券", None, None, None),
    ],
)
def test_a_search_is_read_with_its_bounds(text, query, low, high):
    wording = Wording(RULES, text)
    bounds = wording.price_bounds()
    assert wording.query() == query
    assert (bounds.get("min_price"), bounds.get("max_price")) == (low, high)


def test_places():
    for text, expected in {
        "第十二款": [12],
        "第 8 个和第二十一个": [8, 21],
        "the 3rd one": [3],
        "is the second in stock": [2],
        "number 4": [4],
        "最后那个": [LAST],
        "倒数第二个": [],
        "第二件半价吗": [],
        "第一个订单": [],
        "the second to last one": [],
        "the first time": [],
        "order number 12": [],
    }.items():
        assert Wording(RULES, text).places() == expected, text


def test_a_sum_of_money_is_no_id():
    text = "订单 2027-0115 退 1002 元，再买 Hp-101，预算 1003"
    assert Wording(RULES, text).codes() == ["2027-0115", "Hp-101"]


PIECES = [
    *"一两十百千万零0159.,-$kw 第个到元٣",
    "以内",
    "预算",
    "under ",
    "左右",
    "between ",
    " and ",
]


@given(st.lists(st.sampled_from(PIECES), max_size=12).map("".join))
def test_no_spelling_of_numbers_breaks_the_reader(text):
    wording = Wording(RULES, text)
    assert all(value >= 0 for value in wording.price_bounds().values())
    assert all(place >= 0 for place in wording.places())
    assert len(wording.query() or "") <= len(text)
