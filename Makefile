# Each target sets up what it needs in .venv.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
BENCH_VENV ?= .venv-bench
CLIENTS_VENV ?= .venv-clients
LSST_ENV ?= .venv-lsst
CONDA_ENV ?= .venv-conda
SQLITE_ENV ?= .venv-sqlite
# The newest Python that Ray has wheels for, and the oldest SQLite that the docs name.
CONDA_PYTHON := 3.14
OLDEST_SQLITE := 3.26.0
LSST_PYTHON := 3.12
CONDA_CREATE := micromamba create --yes --quiet --override-channels --channel conda-forge

# The tests start hundreds of interpreters, and each would compile the package anew.
unexport PYTHONDONTWRITEBYTECODE
# `condorlet env` puts the stand-ins there, in front of the real bindings that the tests compare with.
unexport PYTHONPATH

.PHONY: demo test test-pools test-acceptance test-lab test-clients test-conda test-sqlite bench lint stubs docs clean

demo: $(VENV)/.product
	$(BIN)/condorlet run examples/memory-retry/retry.sub --config examples/memory-retry/pool.conf

# These start a Ray of their own, or kill and restart a pool's processes, and so take seconds each.
POOL_TESTS := tests/master tests/manual/test_blocks.py tests/shadow/test_crashes.py \
	tests/commands/resident/test_lifetime.py \
	$(patsubst %,tests/pool/test_%.py,lifecycle lost_folder odd_names run safety workers)

# Two workers, each with one Ray for all of its tests.
test: $(VENV)/.tools
	$(BIN)/pytest -n 2 --dist loadfile $(POOL_TESTS:%=--ignore=%)

test-pools: $(VENV)/.tools
	$(BIN)/pytest -n 2 --dist loadfile $(POOL_TESTS)

# Real pools beside HTCondor's recorded answers. They mostly wait, for jobs and timers, so four run at once.
test-acceptance: $(VENV)/.tools
	$(BIN)/pytest -n 4 tests/acceptance

# Several hosts in network namespaces, and a browser. Needs root, and tests/lab/install.sh once.
# Its files mostly wait, for leases and partitions, so four run at once.
test-lab: $(VENV)/.tools
	$(BIN)/pytest -rs -n 4 --dist loadfile tests/lab

# HTCondor's clients, from PyPI. LSST and the htcondor command need a newer Python and a newer htcondor wheel than
# the others allow, so they have an environment of their own. Needs micromamba.
LSST_TESTS := tests/clients/test_lsst.py tests/clients/test_htcondor_command.py
test-clients: $(CLIENTS_VENV)/.clients $(LSST_ENV)/.clients
	$(CLIENTS_VENV)/bin/pytest tests/clients $(LSST_TESTS:%=--ignore=%)
	$(LSST_ENV)/bin/pytest $(LSST_TESTS)

# The demo, and the tests that lean most on the interpreter, on conda-forge's Python. It is built for an old
# glibc, and lacks calls that other builds have. Needs micromamba.
test-conda: | $(CONDA_ENV)/python/bin/python
	$(MAKE) demo PYTHON=$(CONDA_ENV)/python/bin/python VENV=$(CONDA_ENV)/venv
	@$(CONDA_ENV)/venv/bin/pip install --quiet --disable-pip-version-check pytest pytest-timeout
	$(CONDA_ENV)/venv/bin/pytest -q tests/startd tests/test_trees.py tests/testing/test_real.py

# The stores' tests on the oldest SQLite. Needs micromamba.
test-sqlite: $(VENV)/.tools | $(SQLITE_ENV)/lib
	LD_LIBRARY_PATH=$(abspath $(SQLITE_ENV))/lib $(BIN)/python scripts/on_oldest_sqlite.py

# Installed as a user would have it, with bytecode compiled. ARGS=--help lists the parts.
bench: | $(BENCH_VENV)/bin/pip
	@echo "Installing condorlet in $(BENCH_VENV) ..." >&2
	@rm -rf build/lib
	@$(BENCH_VENV)/bin/pip install --quiet --disable-pip-version-check --compile '.[bench]' >&2
	@rm -rf build/lib
	@$(BENCH_VENV)/bin/python benchmarks/run.py $(ARGS)

lint: $(VENV)/.tools
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy --strict
	$(BIN)/lint-imports
	$(BIN)/python scripts/generate_stubs.py --check

stubs: $(VENV)/.tools
	$(BIN)/python scripts/generate_stubs.py

# docs/compatibility.md, from the tables of commands and knobs.
docs: $(VENV)/.tools
	$(BIN)/python scripts/generate_compatibility.py

clean:
	rm -rf $(VENV) $(BENCH_VENV) $(CLIENTS_VENV) $(LSST_ENV) $(CONDA_ENV) $(SQLITE_ENV) build dist condorlet.egg-info

$(BIN)/pip $(BENCH_VENV)/bin/pip $(CLIENTS_VENV)/bin/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("condorlet needs Python 3.11 or later: try make PYTHON=python3.11")'
	@$(PYTHON) -m venv $(@:/bin/pip=)

$(CONDA_ENV)/python/bin/python:
	$(CONDA_CREATE) --prefix $(abspath $(CONDA_ENV))/python python=$(CONDA_PYTHON)

$(LSST_ENV)/bin/pip:
	$(CONDA_CREATE) --prefix $(abspath $(LSST_ENV)) python=$(LSST_PYTHON) pip

$(SQLITE_ENV)/lib:
	$(CONDA_CREATE) --prefix $(abspath $(SQLITE_ENV)) --no-deps sqlite=$(OLDEST_SQLITE)

$(VENV)/.product: pyproject.toml | $(BIN)/pip
	@echo "Installing condorlet in $(VENV) ..."
	@$(BIN)/pip install --quiet --disable-pip-version-check --editable .
	@touch $@

$(VENV)/.tools: pyproject.toml | $(BIN)/pip
	@echo "Installing condorlet and its development tools in $(VENV) ..."
	@$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[dev]'
	@touch $@ $(VENV)/.product

# joblib-htcondor pins htcondor 23, and Snakemake's executor 24. The stand-ins shadow either.
$(CLIENTS_VENV)/.clients: pyproject.toml | $(CLIENTS_VENV)/bin/pip
	@echo "Installing condorlet and HTCondor's clients in $(CLIENTS_VENV) ..."
	@$(CLIENTS_VENV)/bin/pip install --quiet --disable-pip-version-check --no-compile --editable '.[clients]'
	@$(CLIENTS_VENV)/bin/pip install --quiet --disable-pip-version-check --no-deps 'joblib-htcondor>=0.2.3,<0.3'
	@touch $@

$(LSST_ENV)/.clients: pyproject.toml | $(LSST_ENV)/bin/pip
	@echo "Installing condorlet, LSST's bps and the htcondor command in $(LSST_ENV) ..."
	@$(LSST_ENV)/bin/pip install --quiet --disable-pip-version-check --no-compile --editable '.[clients-lsst]'
	@touch $@
