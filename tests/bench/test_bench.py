import asyncio
from dataclasses import replace
from typing import get_args

from bench import bill, speed
from bench.checks import Customer
from bench.contenders import CHAT
from bench.traffic import Turn, order_of, products, sale_day
from frugal.settings import Layer

SEARCH = Turn("en", "7001", "search", query="keyboard", limit=300)
ORDER = order_of(SEARCH)


def test_the_checks_tell_right_from_wrong():
    customer = Customer()

    def is_right(kind, reply, order=ORDER, **meaning):
        return customer.is_right(replace(SEARCH, kind=kind, **meaning), reply, order)

    assert is_right("order", f"7001: {ORDER['tracking']}")
    assert not is_right("order", "7001 has shipped")
    for wrong in "KB201, KB203", "AF201", "None.":  # too dear, no keyboard, nothing
        assert not is_right("search", wrong)
    assert is_right("search", "KB207, KB201")
    second = {"place": 1, "attributes": ("warranty",)}
    warranty = products()["KB201"]["attributes"]["warranty"]
    assert is_right("product", f"KB201: {warranty}", **second)
    assert not is_right("product", f"KB207: {warranty}", **second)
    assert not is_right("product", "KB201", **second)
    assert not is_right("more", "KB201")
    refunded = ORDER | {"refunded": ORDER["amount"]}
    assert is_right("refund", "Done.", refunded)
    assert not is_right("refund", "Done.")
    assert not is_right("chat", "Done.", refunded)


def test_everyone_is_billed_and_answers_rightly(monkeypatch):
    monkeypatch.setattr(bill, "PEERS", [p for p in bill.PEERS if p.trigger == 1000])
    (_, targets), (_, details) = bill.compare({"sale": sale_day(1, 9)})
    assert {row["right"] for row in details} == {9}
    with_discount, without = targets
    assert 0 < with_discount["ours"] < without["ours"]
    assert with_discount["best_peer"] == min(row["usd"] for row in details[1 : len(details) // 2])


def test_with_every_layer_off_the_model_treats_us_as_it_does_a_peer():
    sale = sale_day(2, 4)
    ours = asyncio.run(bill.play(CHAT, sale, without=get_args(Layer)))
    peer = asyncio.run(bill.play(bill.PEERS[0], sale))
    assert ours.used["calls"] == peer.used["calls"] and ours.on_cheap["calls"]  # our checks


def test_speed_measures_both_in_each_case(monkeypatch):
    for name, value in {"PROBES": 1, "MATCHES": speed.MATCHES[2:3], "MODEL_SECONDS": 0.01}.items():
        monkeypatch.setattr(speed, name, value)
    (_, targets), (_, growth) = speed.run(threads=1, length=3)
    assert (len(targets), len(growth)) == (4, 2)
    assert all(row["ours"] > 0 and row["best_peer"] > 0 for row in targets)
