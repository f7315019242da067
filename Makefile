# Everything is installed into .venv. Choose another interpreter with `make test PYTHON=python3.15`.
PYTHON ?= python3
BIN := .venv/bin
PYTEST := pytest -q -n auto --maxprocesses 8 --dist worksteal
LOANS := src/nearkin/data/loans.csv
DEMO := build/demo
LOWEST := build/lowest

.PHONY: demo test test-lowest lint clean

demo: .venv/installed
	mkdir -p $(DEMO)
	$(BIN)/nearkin fit $(LOANS) --target Status -o $(DEMO)/loans.nearkin --report $(DEMO)/loans.html
	@# Five rows without their first column, the answer, stand in for new applicants.
	head -n 6 $(LOANS) | cut -d , -f 2- > $(DEMO)/applicants.csv
	$(BIN)/nearkin predict $(DEMO)/loans.nearkin $(DEMO)/applicants.csv
	$(BIN)/nearkin explain $(DEMO)/loans.nearkin $(DEMO)/applicants.csv --row 0

test: .venv/installed-for-tests
ifneq ($(CI)$(shell command -v chromium),)
	$(BIN)/$(PYTEST)
else
	$(BIN)/$(PYTEST) -m "not browser"
	@echo "The report's browser tests were left out. To run them, install Chromium (Debian: apt-get install chromium)."
endif

# The same tests, with each dependency at the lowest version that pyproject.toml allows. PyTorch takes gigabytes, so
# it comes only with `make test-lowest EXTRAS='dask gpu'`.
test-lowest: EXTRAS ?= dask
test-lowest: | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check uv
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python $(LOWEST)
	$(BIN)/uv pip compile --python $(LOWEST) --resolution lowest-direct $(EXTRAS:%=--extra %) pyproject.toml \
		--quiet --output-file $(LOWEST)/pins.txt
	$(BIN)/uv pip install --quiet --python $(LOWEST) --editable '.[test]' --requirement $(LOWEST)/pins.txt
	NUMBA_CACHE_DIR=$(abspath $(LOWEST))/kernels $(LOWEST)/bin/$(PYTEST)

lint: .venv/installed-for-tests
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

clean:
	rm -rf .venv build

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --editable .
	touch $@

.venv/installed-for-tests: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[test,dask]'
	touch $@ .venv/installed
