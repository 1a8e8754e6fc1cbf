"""The FAQ's prefetch, which is priced like any other read."""

from frugal.learning import learner, reads
from frugal.learning.searches import Search
from frugal.learning.tallies import Tallies
from frugal.rates import Rates

CALL = reads.NextCall(Rates(2.5, 0.1, 10, write_premium=1.25), 3000)
ROWS = [{"id": "faq:1", "question": "Can I bring a dog?", "answer": "Yes, on a lead. " * 20}]


def is_sent(learned, relevance, is_listed=True):
    return bool(Search("A dog?", relevance, is_listed).priced(learned, [], CALL, ROWS))


def test_at_first_the_relevance_decides_unless_the_model_cannot_see_the_questions():
    assert is_sent(Tallies(), 1) and not is_sent(Tallies(), 0.3)
    assert is_sent(Tallies(), 0.3, is_listed=False)


def test_then_what_the_model_does_decides(hotel):
    searched = hotel.turn("A dog?", hotel.step("search_faq", ROWS, query="pets"))
    for relevance, turn, expected in (0.3, searched, True), (1, hotel.turn("A dog?"), False):
        learned, new = Tallies(), Tallies()
        Search("Dogs?", relevance, True).observe(new, turn)
        for _ in range(30):
            learner.absorb(learned, new)
        assert is_sent(learned, relevance) == expected


def test_an_article_is_priced_too_and_stops_going_where_the_model_never_searches(hotel):
    search, learned, new = Search("A dog?", 0.3, is_listed=False), Tallies(), Tallies()
    assert not search.priced(learned, [], CALL, ROWS * 200)
    search.observe(new, hotel.turn("A dog?"))
    for _ in range(60):
        learner.absorb(learned, new)
    assert not is_sent(learned, 0.3, is_listed=False)
