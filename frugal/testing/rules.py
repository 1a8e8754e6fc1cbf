"""How the stand-in answers in any domain. It goes by a few words."""

import math
import re
from typing import Any

import orjson

from frugal.actions import claims, intent, notices
from frugal.cache.cache import SAME_QUESTION
from frugal.messages import Message, calls_in, to_json
from frugal.models.batching import FORM
from frugal.routing.rules import CORE_FILES, Rules
from frugal.testing.chat import Chat
from frugal.text import search_terms
from frugal.tools.tool import CALL_ASKS, WORDS

Json = dict[str, Any]

EXTRACT_CHARS = 200
_COMMON = set(
    search_terms("about and does from have into that their them this what when with your")
)
_NEVER_USED = "pass_up", "load_tools"
# These are used only when they are plainly asked for.
_ASKED_FOR = {
    "recall": r"\brecall\b|回顾",
    "search_faq": r"\b(faq|polic(y|ies))\b|政策|常见问题",
    "hand_off": r"\b(human|real person|staff|live agent)\b|人工",
}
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


def reply(request: Json) -> Message:
    return Chat(request).reply(lambda chat: about_action(chat) or _answer(chat)) or {}


def about_action(chat: Chat) -> str | None:
    """None if the request is not about an action."""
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


def _answer(chat: Chat) -> str:
    if chat.system == SAME_QUESTION:
        one, other = (set(search_terms(each)) for each in orjson.loads(chat.last)[:2])
        return "yes" if one <= other or other <= one else "no"
    if form := re.search(r"^JSON schema: (.*)\Z", chat.system, re.MULTILINE):
        schema = orjson.loads(form[1])
        if FORM not in chat.system:
            return to_json(_instance(schema, schema, _extract(chat.last)))
        each, asked = schema["additionalProperties"], orjson.loads(chat.last)
        return to_json({key: _instance(each, schema, _extract(asked[key])) for key in asked})
    called = [call.tool for call in calls_in(*chat.messages[chat.asked_at :])]
    if called in ([], ["search_faq"]):  # FAQ entries come unasked, so a tool may still be needed
        _call_best_tool(chat)
    if called:
        return _from_result(chat.last)
    return "I have no tool for that." if chat.tools else _extract(chat.last)


def _extract(text: str) -> str:
    return " ".join(text.split())[:EXTRACT_CHARS]


def _from_result(text: str) -> str:
    """A result is the answer. One of the knowledge base is cited, and code prints it."""
    cited = re.search(r"\b(faq|doc):\w+", text)
    if cited and cited[1] == "doc":
        passage = max(re.split(r'["|\n]', text[cited.end() :].split("doc:")[0]), key=len)
        if passage.startswith(","):  # no cell is quoted, so the text is the longest of them
            passage = max(passage.rstrip("}]").split(","), key=len).removeprefix("text:")
        return f"{passage.strip()} [{cited[0]}]"
    return f"[{cited[0]}]" if cited else text


def _call_best_tool(chat: Chat) -> None:
    def clues(words: str) -> set[str]:
        """Without short words, which are mostly grammar, and without single characters."""
        terms = search_terms(words.replace("_", " "))
        return {term for term in terms if len(term) >= (4 if term.isascii() else 2)} - _COMMON

    def fit(tool: Json) -> float:
        if tool["name"] in _ASKED_FOR:
            return 0.5 * bool(re.search(_ASKED_FOR[tool["name"]], text, re.IGNORECASE))
        # The word lists know "cancel" and "refund" in several languages.
        name = tool["name"].replace("_", " ")
        is_money = all(RULES.has("money", RULES.plain(e)) for e in (text, name))
        in_name, in_description = asked & clues(name), asked & clues(tool.get("description", ""))
        return 2 * (is_money + len(in_name)) + len(in_description)

    text, asked = chat.question, clues(chat.question[:2000])
    usable = (tool for name, tool in chat.tools.items() if name not in _NEVER_USED)
    best = max(usable, key=fit, default=None)
    if not best or not fit(best):
        return
    parameters, said = best.get("parameters", {}), _extract(text)
    codes = re.findall(r"[A-Za-z0-9][A-Za-z0-9./-]*(?<![./-])", said)
    codes = [code for code in codes if re.search(r"\d|[A-Z]{2}", code)]
    arguments = {}
    for name in parameters.get("required", ()):
        field = parameters["properties"][name]
        # Free text takes the message; any other argument takes its next code or number.
        takes_code = codes and not re.search("query|question|text|reason|message", name)
        takes_code = takes_code and "enum" not in field
        arguments[name] = _instance(field, parameters, codes.pop(0) if takes_code else said)
    if WORDS in arguments:  # with no grasp of the change, it quotes the customer
        arguments[WORDS] = f"«{said}»"
    chat.fetch(best["name"], arguments)


def _instance(schema: Json, root: Json, text: str) -> Any:
    """A value that fits the schema, taken from the text where it can be."""
    if "$ref" in schema:
        return _instance(root["$defs"][schema["$ref"].rpartition("/")[2]], root, text)
    if choices := schema.get("anyOf") or schema.get("oneOf"):
        return _instance(choices[0], root, text)
    if options := [schema["const"]] if "const" in schema else schema.get("enum"):
        return next((each for each in options if str(each).lower() in text.lower()), options[0])
    match schema.get("type"):
        case "object":
            required = schema.get("required", ())
            return {name: _instance(schema["properties"][name], root, text) for name in required}
        case "array":
            return [_instance(schema.get("items", {}), root, text)] * schema.get("minItems", 1)
        case "boolean":
            return True
        case "integer" | "number" as kind:
            return _number(schema, text, int if kind == "integer" else float)
        case "null":
            return None
    return text[: schema.get("maxLength")].ljust(schema.get("minLength", 0), ".")


def _number(schema: Json, text: str, kind: type[float]) -> float:
    low = max(schema.get(name, -math.inf) for name in ("minimum", "exclusiveMinimum"))
    high = min(schema.get(name, math.inf) for name in ("maximum", "exclusiveMaximum"))
    said = map(float, re.findall(r"\d{1,15}(?:\.\d+)?", text))
    inside = (each for each in (*said, 1, low + 1, high - 1) if low < each < high)
    return kind(next(inside, (low + high) / 2))
