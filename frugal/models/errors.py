"""What can go wrong with a model call, and what each error of a provider or library means."""

import re
import time
from collections.abc import Mapping
from email.utils import parsedate_to_datetime
from typing import Any

from frugal.errors import FrugalError


class ModelError(FrugalError):
    """No model could answer."""


class BadOutput(ModelError):
    """Only empty or invalid replies came."""


class OverBudget(FrugalError):
    """The call could pass a budget, so it was not made."""


# Cause and cure for each kind of fault.
ADVICE = {
    "key": "refused the key. Check {key}, and that it may use this model",
    "balance": "says that the balance or quota is used up. Top up the account of {key}",
    "missing": "has no such model or path. Check the model's name and the base URL",
    "overflow": "found the request too long. Lower the context window or add a longer fallback",
    "rejected": "rejected the request. Run `frugal doctor`",
    "garbled": "did not answer as an OpenAI-compatible API. Check the base URL; most end in /v1",
    "rate": "is limiting the rate of requests. Wait, or add a fallback",
    "server": "had a server error. Try again later, or add a fallback",
    "unreachable": "is unreachable. Check the base URL, the network and any proxy",
    "timeout": "timed out. Raise models.timeout and models.turn_seconds, or add a fallback",
    "cut": "cut its reply short. Try again, or add a fallback",
    "empty": "gave an empty reply. Try another model",
    "refused": "declined to answer. Add a fallback, if this is common",
    "capped": "reached the output cap before it answered. Raise the role's max_tokens",
}
RETRIED = {"garbled", "rate", "server", "unreachable", "timeout", "cut", "empty", "capped"}
# These are no sign of a failing provider.
ABOUT_THE_REQUEST = {"overflow", "rejected", "refused", "empty", "capped"}
# After these the model may have done its work, although no reply says so.
MAYBE_BILLED = {"timeout", "cut", "empty", "capped"}

# Exceptions by the names of their classes, since every provider's library has its own.
# The first that matches counts.
_FAILURES = (
    ("unreachable", {"ConnectError", "ConnectTimeout", "ConnectionRefusedError"}),
    ("unreachable", {"PoolTimeout", "ProxyError"}),
    ("timeout", {"TimeoutError", "TimeoutException", "ModelTimeoutError"}),
    ("cut", {"TransportError", "ConnectionResetError", "IncompleteStreamError"}),
    ("cut", {"JSONDecodeError", "DecodingError", "UnicodeDecodeError"}),
    ("unreachable", {"ConnectionError", "ModelConnectionError"}),
)
_STATUSES = {
    "ModelAuthenticationError": 401,
    "ModelPermissionDeniedError": 403,
    "ModelNotFoundError": 404,
    "ContextOverflowError": 413,
    "ModelRateLimitError": 429,
    "ModelInvalidRequestError": 400,
}

_OVERFLOW = re.compile(
    r"context.(length|window|size|limit)|input token count|range of input length|token limit"
    r"|(prompt|input|request|messages?) (is |are )?too (long|large)|too many (input )?tokens"
    r"|(prompt|input) (length|tokens?|exceeds)|maximum prompt|(上下文|输入|prompt).{0,12}(超|过长)"
)
_BALANCE = re.compile(
    r"insufficient.(balance|credit|funds|user.quota)|credit balance|arrearage|billing.hard.limit"
    r"|余额不足|欠费|额度(不足|已用尽)"
)
_KEY = re.compile(r"(invalid|incorrect|valid).api.key|api.key.(not valid|invalid|expired)")
# Providers echo keys, whole or masked, and quote the input that they reject.
_PRIVATE = re.compile(r"\bsk-\S+|\S*\*{3}\S*|input(_value)?['\"]?[=:].*")
_UNSTORABLE = re.compile(r"[\x00-\x1f\ud800-\udfff]")


class Fault(Exception):
    """One failed attempt. `detail` is the provider's wording, and is never logged."""

    def __init__(self, kind: str, detail: str = "") -> None:
        super().__init__(kind)
        self.kind, self.detail, self.may_be_billed = kind, detail, kind in MAYBE_BILLED
        self.wait = 0.0  # the seconds that the provider asks for


def fault_of(error: Exception, key: str, traits: Mapping[str, Any]) -> Fault:
    """What an exception from any chat model means. `key` and `traits` are its endpoint's."""
    causes: list[BaseException] = [error]
    while (cause := causes[-1].__cause__) and cause not in causes:
        causes.append(cause)
    kinds = {kind.__name__ for each in causes for kind in type(each).__mro__}
    response = getattr(error, "response", None)
    status = getattr(error, "status_code", None) or getattr(response, "status_code", None)
    status = status or next((code for name, code in _STATUSES.items() if name in kinds), 200)
    if found := [each for each in causes if isinstance(each, Fault)]:
        fault = found[0]
    elif status == 200 and (failed := [kind for kind, names in _FAILURES if names & kinds]):
        fault = Fault(failed[0])
    elif "No generation chunks" in str(error):  # LangChain's words for a stream with no events
        fault = Fault("cut")
    else:
        body = getattr(error, "body", None) or f"{type(error).__name__}: {error}"
        fault = _refusal(status, body, "quota_is_rate_limit" in traits)
        fault.wait = max(0, _retry_after(getattr(response, "headers", {})))
    detail = fault.detail.replace(key, "…") if len(key) > 3 else fault.detail
    fault.detail = _PRIVATE.sub("…", _UNSTORABLE.sub("", detail[:300])).rstrip(": .")
    return fault


def _refusal(status: int, body: Any, quota_is_rate_limit: bool) -> Fault:
    """Providers disagree on status codes, so the wording counts too."""
    error = body[0] if isinstance(body, list) and body else body
    error = error.get("error") or error if isinstance(error, dict) else error
    said = error.get("message") or error.get("detail") if isinstance(error, dict) else error
    heading = "" if status == 200 else f"HTTP {status}: "
    had_begun = status == 200 and isinstance(body, dict)
    if status == 200:  # an error inside a reply that had begun well, or not from HTTP at all
        code = error.get("code") if isinstance(error, dict) else None
        status = code if isinstance(code, int) and 400 <= code < 600 else 500
    words = str(error)[:4000].lower()
    quota = "insufficient_quota" in words and not quota_is_rate_limit
    if status == 402 or quota or _BALANCE.search(words):
        kind = "balance"
    elif status in (401, 403) or _KEY.search(words):
        kind = "key"
    elif status == 429:
        kind = "rate"
    elif status == 413 or _OVERFLOW.search(words):
        kind = "overflow"
    elif status in (408, 504, 524):  # a gateway gave up waiting for the model
        kind = "timeout"
    elif status >= 500 or status == 409:
        kind = "server"
    else:
        kind = "missing" if status < 400 or status in (404, 405) else "rejected"
    fault = Fault(kind, heading + " ".join(str(said or "")[:4000].split()))
    fault.may_be_billed |= had_begun and kind == "server"
    return fault


def _retry_after(headers: Mapping[str, str]) -> float:
    value = headers.get("retry-after", "0")
    try:
        if "retry-after-ms" in headers:
            return float(headers["retry-after-ms"]) / 1000
        if "GMT" in value:
            return parsedate_to_datetime(value).timestamp() - time.time()
        return float(value)
    except ValueError:
        return 0
