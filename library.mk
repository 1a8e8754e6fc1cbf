# The library's own benchmarks and server tests. A project from `frugal init` has only the Makefile.
.PHONY: bench bench-load test-server

bench: install
	$(BIN)/python -m bench all $(if $(DATA),--data $(DATA))

bench-load: install install-server
	$(BIN)/python -m bench.load

# The real `useStream` client, which tests/server drives.
tests/server/client/node_modules: tests/server/client/package.json
	cd $(@D) && npm install --silent --no-package-lock --ignore-scripts
	touch $@

test-server: install install-server $(if $(shell command -v npm),tests/server/client/node_modules)
	$(BIN)/pytest tests/server
