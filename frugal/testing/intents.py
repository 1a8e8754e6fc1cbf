"""How the stand-in plays its part in an action. It goes by a few words."""

import re
from typing import Any

import orjson

from frugal.actions import claims, intent, notices
from frugal.messages import Message, to_json
from frugal.routing.rules import CORE_FILES, Rules
from frugal.testing.chat import Chat
from frugal.tools.tool import CALL_ASKS

# These are matched against lower-case text without accents.
_YES = r"^\W*(yes|yeah|ok(ay)?|sure|si|sim|oui|ja)\b|^(是的?|好的?|对|确认|可以|はい)"
_POLITE = (
    r"please|thanks?|ahead|right|correct|confirm\w*|favor|adelante|bitte|plait|谢谢|お願いします"
)
_DOUBT = (
    r"[?¿]|\b(but|if|only|unless|not|no|instead|wait|half|pero|solo|si|mais|seulement|aber|nur"
    r"|wenn|mas|so|se)\b|n't|但|如果|只|不|别|吗|でも|なら"
)
_NOT_TO = (
    r"(?:\b(?:do not|don'?t|no longer|no)(?: want)?(?: (?:the|a|to|lo|la))? |[不别][要用想]?)(\w+)"
)
_TAKES_BACK = r"changed my mind|\b(withdraw|take it back|ya no|doch nicht|desist)|撤[回销]|取り下げ"
_NO_PERSON = (
    r"\b(never ?mind|no need|no longer|(do not|don'?t) (need|want)|bot|assistant|ya no|plus besoin"
    r"|doch nicht|nao preciso)\b|不(用|要|需要|必)|算了|結構|不要"
)
RULES = Rules(CORE_FILES)


def answer(request: dict[str, Any]) -> Message | None:
    """None if the request is not about an action."""
    return Chat(request).reply(_answer)


def _answer(chat: Chat) -> str | None:
    if chat.system.startswith(intent.INSTRUCTIONS):
        return to_json(_meaning(orjson.loads(chat.last)))
    if chat.system == claims.INSTRUCTIONS:
        return "yes"
    if chat.system == notices.WORD_OUTCOME:
        case = orjson.loads(chat.last)
        return _outcome(case["request"], case["result"], case["language"])
    writes = [name for name, tool in chat.tools.items() if CALL_ASKS in to_json(tool)]
    has_acted = any(result == chat.last for _, result in chat.calls(*writes, since=chat.asked_at))
    if has_acted and re.search(_YES, RULES.plain(chat.question)):
        prompt = next((text for at, text in chat.said("assistant") if at < chat.asked_at), "")
        if words := prompt.rpartition("\n")[0]:  # its last line asks for the yes
            return _outcome(words, chat.last, RULES.language_of(words, "en"))
    return None


def _outcome(words: str, result: str, language: str) -> str:
    phrase = "failed" if "Not done" in result else "uncertain" if "error" in result[:9] else "done"
    return RULES.say(phrase, language, action=words)


def _meaning(case: dict[str, Any]) -> dict[str, bool]:
    said = RULES.plain(case["message"])
    rest, verbs = re.sub(f"{_YES}|{_POLITE}", " ", said), " ".join(re.findall(_NOT_TO, said))
    is_yes = bool(re.search(_YES, said)) and not re.search(_DOUBT, rest)
    found = {"nothing_else": "?" not in said, "still_waits": not re.search(_NO_PERSON, said)}
    found["decides"] = "?" not in said and bool(re.search(f"{_YES}|{_DOUBT}", said))
    for number, action in [*case.get("proposed", {}).items(), *case.get("waiting", {}).items()]:
        words = RULES.plain(action)
        fits = all(each in words for each in re.findall(r"\d+", said))
        if action in case.get("proposed", {}).values():
            names_it = not _stems(rest) or any(stem in words for stem in _stems(rest))
            found[f"confirms_{number}"] = fits and is_yes and names_it
        else:
            takes_back = re.search(_TAKES_BACK, said) or any(s in words for s in _stems(verbs))
            found[f"keeps_{number}"] = not (fits and takes_back)
    return found


def _stems(text: str) -> list[str]:
    """The start of each longer word, and each Chinese character that is no particle."""
    return re.findall(r"\b[a-z]{4}(?=[a-z])|(?![了吧的啊])[\u3400-\u9fff]", text)
