# Each target sets up what it needs in .venv.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test lint stubs clean

demo: $(VENV)/.product
	$(BIN)/condorlet run examples/memory-retry/retry.sub --config examples/memory-retry/pool.conf

test: $(VENV)/.tools
	$(BIN)/pytest

lint: $(VENV)/.tools
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy --strict
	$(BIN)/lint-imports
	$(BIN)/python scripts/generate_stubs.py --check

stubs: $(VENV)/.tools
	$(BIN)/python scripts/generate_stubs.py

clean:
	rm -rf $(VENV) build dist condorlet.egg-info

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("condorlet needs Python 3.11 or later: try make PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.product: pyproject.toml | $(BIN)/pip
	@echo "Installing condorlet in $(VENV) ..."
	@$(BIN)/pip install --quiet --disable-pip-version-check --editable .
	@touch $@

$(VENV)/.tools: pyproject.toml | $(BIN)/pip
	@echo "Installing condorlet and its development tools in $(VENV) ..."
	@$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[dev]'
	@touch $@ $(VENV)/.product
