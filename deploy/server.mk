PORT ?= 2024

.PHONY: install-server bench-load

serve: install
	LANGGRAPH_CLI_NO_ANALYTICS=1 LANGGRAPH_NO_VERSION_CHECK=1 LOG_LEVEL=WARNING \
	  $(BIN)/langgraph dev --host 127.0.0.1 --port $(PORT) --no-browser --n-jobs-per-worker 10

install-server: .venv-server/installed

.venv-server/installed: pyproject.toml constraints.txt deploy/requirements.txt deploy/constraints.txt
	test -d .venv-server || { python=$$(deploy/python312.sh) && "$$python" -m venv .venv-server; }
	.venv-server/bin/python -m pip install --quiet -r deploy/requirements.txt -e '.[postgres]'
	touch $@

test-server: install install-server
	$(BIN)/pytest tests/server

bench-load: install install-server
	$(BIN)/python -m bench.load
