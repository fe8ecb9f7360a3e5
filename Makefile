# Each target does all of its own set-up: a .venv, and any outside program that is missing.

BIN := .venv/bin
READY := .venv/.installed
TEST_TOOLS := ngspice iverilog verilator yosys gcc g++
FETCH_PDK := PYTHON=$(BIN)/python sh scripts/setup.sh pdk
PYTEST := OPENBLAS_NUM_THREADS=1 $(BIN)/python -m pytest -n auto

# Programs from conda-forge land in .tools, behind any that the system has.
export PATH := $(CURDIR)/$(BIN):$(PATH):$(CURDIR)/.tools/conda/bin
export PDK_ROOT := $(CURDIR)/.tools/pdk

.PHONY: help demo test test-long lint examples bench

help:
	@echo "make demo       verify an adaptive filter as a circuit and in fixed point, into out/demo"
	@echo "make test       run the tests"
	@echo "make test-long  run the slow checks, and the tests on the newest tools and the oldest packages"
	@echo "make lint       check style and types"
	@echo "make examples   rebuild netlists/ and reports/ from circuits/"
	@echo "make bench      time each feature beside its alternatives"

demo: $(READY)
	@sh scripts/setup.sh tools ngspice
	$(BIN)/gammahw verify circuits/identify.toml --strict -o out/demo

test: $(READY)
	@sh scripts/setup.sh tools $(TEST_TOOLS)
	@$(FETCH_PDK)
	$(PYTEST)

test-long: $(READY)
	@sh scripts/setup.sh tools $(TEST_TOOLS) git arm-none-eabi-gcc
	@$(FETCH_PDK)
	@sh scripts/setup.sh newest
	@sh scripts/setup.sh oldest
	$(PYTEST) -m long
	PATH="$(CURDIR)/.tools/newest-hdl/bin:$$PATH" $(PYTEST) tests/codegen tests/hwverify
	PATH="$(CURDIR)/.tools/newest-ngspice/bin:$$PATH" $(PYTEST) tests/analog tests/commands/verify
	PATH="$(CURDIR)/.tools/oldest/bin:$$PATH" OPENBLAS_NUM_THREADS=1 python -m pytest -n auto

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

examples: $(READY)
	@sh scripts/setup.sh tools $(TEST_TOOLS)
	@$(FETCH_PDK)
	$(BIN)/python scripts/examples.py

bench: $(READY)
	@sh scripts/setup.sh tools $(TEST_TOOLS)
	@$(FETCH_PDK)
	$(BIN)/python -m benchmarks

$(READY): pyproject.toml
	@sh scripts/setup.sh venv
	@echo "Installing gammahw and its development tools into .venv"
	$(BIN)/python -m pip install --quiet --disable-pip-version-check -e '.[dev]'
	@touch $@
