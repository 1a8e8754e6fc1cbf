"""What rules out giving one question's answer to another. The rules use no word list, so they hold
in any language, and they only ever refuse: a model still has to agree that the two ask the same."""

import unicodedata
from collections import Counter
from difflib import SequenceMatcher
from typing import Any

import regex

from frugal.text import ATOM, CHARACTER, WORD, normalise, unaccented, wording
from frugal.values import leaves

SHORT_CLAUSE = 4  # words, or characters of an unspaced script
STEM = 3  # letters that a name keeps when it is inflected or shortened

_NUMBER = r"(?:(?<!\w)[-.])?\d+(?:[.,:/]\d+)*"
_TOKEN = regex.compile(rf"{_NUMBER}|{CHARACTER.pattern}|{WORD.pattern}|[\p{{N}}\p{{S}}%#]")
_CLAUSE_END = regex.compile(r"[;!?。、，،—]|[,:](?!\d)|\.\s|\s[-–]\s")
# Numbers in any script, symbols, and words that have a digit or a capital that `wording` kept.
_PARTICULAR = regex.compile(r"[\P{Numeric_Type=None}\p{S}%#\p{Lu}]")
_NAME = regex.compile(r"(?<=\w\s+)\p{Lu}\p{Ll}+")
_GREETED = regex.compile(r"\W*(?:\w+[ ,]+){1,3}?(\p{Lu}\w+)[,!.:]")


def core(question: str) -> str:
    """The question without short clauses beside it, such as a greeting or a name."""
    clauses = [_TOKEN.findall(each) for each in _CLAUSE_END.split(wording(question))]
    longest = max(clauses, key=len)
    kept = (each for each in clauses if each is longest or len(each) > SHORT_CLAUSE)
    return " ".join(token for clause in kept for token in clause)


def may_ask_the_same(one: str, other: str) -> bool:
    if _particulars(one) != _particulars(other):
        return False
    ours, theirs = core(one).split(), core(other).split()
    if ours == theirs:  # one may add a clause, but not swap one for another
        return _only_adds(_changes(_TOKEN.findall(wording(one)), _TOKEN.findall(wording(other))))
    names = {name.lower() for name in _NAME.findall(f"{one}\n.{other}")}
    if names & (set(ours) ^ set(theirs)):
        return False
    if _shared(ours, theirs) != _shared(theirs, ours):
        return False  # "Leeds to York" and "York to Leeds"
    # A rewording changes several places. A change in one place ("on" for "off"), or words that
    # are only added ("not", "abroad"), usually make another question that still embeds alike.
    changes = _changes(ours, theirs)
    return len(changes) > 1 and not _only_adds(changes)


def gives_away(answer: Any, first: str, second: str) -> bool:
    """Whether an answer (any JSON value) may repeat what its first asker wrote, and the second
    did not."""
    asked = _words(second)
    # Counted, so that "Will: will it fit?" has a word that "Will it fit?" lacks.
    own = Counter(_words(first)) - Counter(asked)
    scripts = Counter(map(_script, asked)).most_common(1)
    if any(_script(word) != script for word in own for script, _ in scripts):
        return True  # the answer may have it transliterated
    texts = [str(value) for _, value in leaves(answer)]
    greeted = (found[1] for text in texts if (found := _GREETED.match(text)))
    if own and any(word not in asked for name in greeted for word in _words(name)):
        return True  # "Hi Bob," may answer a Robert
    said = {word for text in texts for word in _words(text)}
    stems = {word[:STEM] for word in said}
    return any(
        word[:STEM] in stems or (len(word) >= STEM and any(word in each for each in said))
        for word in own
    )


def _changes(one: list[str], other: list[str]) -> list[str]:
    """For each place where the two differ: insert, delete or replace."""
    matcher = SequenceMatcher(None, one, other, autojunk=False)
    return [kind for kind, *_ in matcher.get_opcodes() if kind != "equal"]


def _only_adds(changes: list[str]) -> bool:
    return set(changes) in (set(), {"insert"}, {"delete"})


def _particulars(question: str) -> list[str]:
    return [token for token in _TOKEN.findall(wording(question)) if _PARTICULAR.search(token)]


def _shared(words: list[str], other: list[str]) -> list[str]:
    return [word for word in dict.fromkeys(words) if word in other]


def _words(text: str) -> list[str]:
    return [unaccented(word).replace("ı", "i") for word in ATOM.findall(normalise(text))]


def _script(word: str) -> str:
    return unicodedata.name(word[:1] or " ", "").partition(" ")[0]
