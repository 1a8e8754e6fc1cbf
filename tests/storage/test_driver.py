import sys

import pytest

from frugal import Database, FrugalError


def test_postgresql_without_its_driver_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "psycopg", None)
    with pytest.raises(FrugalError, match="pip install 'psycopg"):
        Database("postgresql://127.0.0.1/frugal")
