import json
import re
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from frugal.messages import tool_call
from frugal.privacy.placeholders import Placeholders

ALL = {"phone", "email", "id"}


def hidden(text, kinds=ALL, salt="t"):
    return Placeholders(kinds, salt).hide([{"role": "user", "content": text}])[0]["content"]


@pytest.mark.parametrize(
    ("before", "value", "kind"),
    [
        ("Write to ", "pat.o'neil+x@mail.example.co.uk", "EMAIL"),
        ("Es ", "josé@example.es", "EMAIL"),
        ("邮箱是", "pat@example.com", "EMAIL"),
        ("Pat\n", "pat@example.com", "EMAIL"),
        ("邮箱：", "ｐａｔ＠ｅｘａｍｐｌｅ．ｃｏｍ", "EMAIL"),
        ("Unter ", "030/23125123", "PHONE"),
        ("Unter ", "030 / 231 251 23", "PHONE"),
        ("Try ", "(+44) 20 7946 0958", "PHONE"),
        ("Try ", "415–555–0123", "PHONE"),
        ("联系", "１３８００１３８０００", "PHONE"),
        ("こちら", "０３－１２３４－５６７８", "PHONE"),
        ("For the order: ", "4155550123", "NUMBER"),
        ("It is ", "０７８‑０５‑１１２０", "ID"),
        ("I am on ", "+44 20 7946 0958", "PHONE"),
        ("It is ", "(415) 555-0123", "PHONE"),
        ("联系", "13800138000", "PHONE"),
        ("幸福路8号 100000 ", "13800138000", "PHONE"),
        ("au ", "06 12 34 56 78", "PHONE"),
        ('"phone":"', "5550123", "PHONE"),
        ("Pat,", "4155550123", "NUMBER"),
        ("本人", "11010519491231002X", "ID"),
        ("It is ", "078-05-1120", "ID"),
        ("Soy ", "12345678Z", "ID"),
        ("My passport number is ", "E12345678", "ID"),
    ],
)
def test_each_kind_is_hidden_whole(before, value, kind):
    assert re.fullmatch(rf"{re.escape(before)}<{kind}_\w{{4}}>\.", hidden(f"{before}{value}."))


@pytest.mark.parametrize(
    "text",
    [
        "order 100012",
        "02/01/2027 10:30",
        "SF1428570001",
        "2027-01-02 10:30",
        "1234567.89",
        "110105194912310021",
    ],
)
def test_other_numbers_stay(text):
    assert hidden(text, {"phone"}) == text


def test_a_placeholder_is_stable_within_a_thread_only():
    assert hidden("a@example.com b@example.com").split()[1] == hidden("b@example.com")
    assert hidden("b@example.com") != hidden("b@example.com", salt="another")


def test_a_value_is_hidden_wherever_it_stands_and_put_back_in_calls():
    call = {"role": "assistant", "tool_calls": [tool_call("note", {"value": 5550123})]}
    placeholders = Placeholders(ALL, "t")
    sent = placeholders.hide([{"role": "user", "content": "My phone is 5550123"}, call])
    assert "5550123" not in str(sent)
    [restored] = placeholders.restore(sent[1])["tool_calls"]
    assert json.loads(restored["function"]["arguments"]) == {"value": "5550123"}


def test_what_the_transcript_names_is_hidden_in_a_table_and_a_summary():
    rows = [
        {"contactPhone": 5550123, "passport": "E1234567", "phones": ["555 0188"], "id": 77700123}
    ]
    placeholders = Placeholders(ALL, "t")
    placeholders.learn([{"role": "tool", "content": json.dumps(rows)}])
    placeholders.learn([{"role": "user", "content": "My phone is 5550199"}])
    bare = "[name,phone,passport\n5550123,E1234567,555 0188,77700123] Summary: reach 5550199"
    [sent] = placeholders.hide([{"role": "user", "content": bare}])
    assert re.findall(r"\d{4,}", re.sub("<.*?>", "", sent["content"])) == ["77700123"]
    assert placeholders.restore(sent)["content"] == bare


@given(st.lists(st.integers(0, 60), max_size=20))
def test_a_stream_is_restored_however_it_is_cut(cuts):
    text, pieces, placeholders = (
        "OK <b> I mail pat@example.com or 13800138000",
        [],
        Placeholders(ALL, "t"),
    )
    written = placeholders.hide([{"role": "user", "content": text}])[0]["content"]
    edges = [0, *sorted(cuts), None]
    for start, end in pairwise(edges):
        if piece := written[start:end]:
            placeholders.pass_on(pieces.append, piece)
    placeholders.pass_on(pieces.append, "")
    assert "".join(pieces) == text
