import json
import threading
from functools import cache
from types import SimpleNamespace

import pytest
import tiktoken
from hypothesis import given
from hypothesis import strategies as st

from frugal.context import tokens

fetch = tokens._fetch_once.__wrapped__


@pytest.fixture
def start(monkeypatch):
    """As a new process would."""

    def load(get_encoding, wait=5):
        monkeypatch.setattr(tokens, "WAIT_SECONDS", wait)
        monkeypatch.setattr(tokens, "_encode", None)
        monkeypatch.setattr(tokens, "_fetch_once", cache(fetch))
        monkeypatch.setattr(tiktoken, "get_encoding", get_encoding)
        return tokens.load()

    return load


def by_character(name):
    return SimpleNamespace(encode_ordinary=list)


def test_a_hanging_download_is_waited_for_once(start):
    firewall, tries = threading.Event(), []
    assert not start(lambda name: tries.append(name) or firewall.wait(), wait=0.01)
    assert not tokens.load() and tokens.count("hello there") == 2
    firewall.set()
    assert len(tries) <= 1


def test_the_next_process_tries_again(start):
    assert not start(lambda name: 1 / 0)
    assert start(by_character) and tokens.count("hello there") == 11


def test_the_estimate_is_close(rows):
    if not tokens.is_exact():
        pytest.skip("set TIKTOKEN_CACHE_DIR to a folder with the vocabulary")
    english = "I ordered two lamps last week, but only one arrived. Could you check order 48213?"
    chinese = "我上周买了两盏台灯（编号 6025923856），只收到一盏，实付 892.9 元，麻烦查一下。"
    for text in english, chinese, json.dumps(rows):
        assert 0.95 <= tokens.estimate(text) / tokens.count(text) <= 1.2


def test_a_long_text_is_sampled():
    assert tokens.count("one two " * 500_000) == pytest.approx(1_000_000, rel=0.01)


@given(st.text(), st.integers(0, 20))
def test_a_prefix_fits(text, most):
    start = tokens.prefix(text, most)
    assert text.startswith(start) and tokens.count(start) <= most
