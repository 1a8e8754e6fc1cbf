PYTHON ?= python3
PORT ?= 2024
BIN := .venv/bin

.PHONY: install demo test lint serve install-server

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Python 3.11 or later is needed. Try: make PYTHON=python3.12")'
	test -d .venv || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet -c constraints.txt -e '.[dev]'
	touch $@

demo: install
	$(BIN)/frugal demo

test: install
	$(BIN)/pytest -n auto

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

serve: install
	$(BIN)/frugal serve --port $(PORT)

install-server: .venv-server/installed

.venv-server/installed: pyproject.toml constraints.txt deploy/requirements.txt deploy/constraints.txt
	test -d .venv-server || { python=$$(bash deploy/python312.sh) && "$$python" -m venv .venv-server; }
	.venv-server/bin/python -m pip install --quiet -r deploy/requirements.txt -e '.[server]'
	touch $@

# Targets that only the library's own repository has.
-include library.mk
