import time

import jwt
import pytest
from typer.testing import CliRunner

from frugal.cli import build
from frugal.errors import FrugalError
from frugal.server import tokens

SECRET = "s" * 32


def issued(*arguments):
    return CliRunner().invoke(build(), ["token", *arguments], catch_exceptions=False)


def test_the_command_issues_what_the_server_accepts(monkeypatch):
    monkeypatch.setenv("FRUGAL_SECRET", SECRET)
    token = issued("--shop", "茶店", "--customer", "a/b", "--hours", "2").stdout.strip()
    claims = tokens.verify(SECRET, token)
    assert (claims.shop, claims.customer, claims.role) == ("茶店", "a/b", "customer")
    expires = jwt.decode(token, options={"verify_signature": False})["exp"]
    assert expires == pytest.approx(time.time() + 7200, abs=60)


def test_without_a_secret_a_private_one_is_kept_for_development(settings):
    result = issued("--role", "staff")
    assert "frugal serve" in result.stderr
    assert tokens.verify(settings.secret(), result.stdout.strip()).role == "staff"
    assert [path.stat().st_mode & 0o777 for path in settings.home.iterdir()] == [0o600]


@pytest.mark.parametrize(
    ("secret", "arguments", "cause"),
    [
        ("short", [], "needs 32 characters"),
        (SECRET, ["--shop", "tea"], "needs a customer"),
        (SECRET, ["--shop", "a/b", "--customer", "c"], "not usable: shop"),
        (SECRET, ["--customer", ""], "not usable: customer"),
    ],
)
def test_bad_input_names_its_cause(monkeypatch, secret, arguments, cause):
    monkeypatch.setenv("FRUGAL_SECRET", secret)
    with pytest.raises(FrugalError, match=cause):
        issued(*arguments)


@pytest.mark.parametrize(
    ("change", "key", "algorithm"),
    [
        ({}, "x" * 32, "HS256"),
        ({}, None, "none"),
        ({"exp": 1}, SECRET, "HS256"),
        ({"exp": None}, SECRET, "HS256"),
        ({"aud": "another service"}, SECRET, "HS256"),
        ({"role": "admin"}, SECRET, "HS256"),
    ],
)
def test_a_forged_or_stale_token_is_refused(change, key, algorithm):
    good = {"shop": "tea", "customer": "c", "aud": "frugal", "exp": time.time() + 60}
    assert tokens.verify(SECRET, jwt.encode(good, SECRET)).identity == "tea/c"
    bad = {name: value for name, value in (good | change).items() if value is not None}
    with pytest.raises(FrugalError):
        tokens.verify(SECRET, jwt.encode(bad, key, algorithm))
