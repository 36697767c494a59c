PYTHON ?= python3
BIN := .venv/bin
PYTEST := $(BIN)/pytest -n auto --maxprocesses 8 --dist worksteal
CHECKS := widths pure resuming input_limits precision leaping leap_search theory exponents tuning lowest_versions

.PHONY: demo test lint check bench gpu

demo: .venv/installed
	$(BIN)/ucbvi demo

test: .venv/installed-dev
	$(BIN)/python -m compileall -q ucbvi_jax
	$(PYTEST) -m "not slow"

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# The long checks. `make -k check` goes on after one fails, and `make check-leaping` runs one alone.
check: check-slow_tests $(addprefix check-,$(CHECKS))

check-slow_tests: .venv/installed-check
	$(PYTEST) -m slow

check-%: .venv/installed-check
	PATH="$(abspath $(BIN)):$$PATH" python scripts/check_$*.py

bench: .venv/installed-bench
	$(BIN)/python scripts/benchmark.py

gpu: .venv/installed-dev .venv/installed-bench-gpu
	PYTHON=$(BIN)/python scripts/gpu.sh

.PRECIOUS: .venv/installed-%

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable ".[gym]"
	touch $@

.venv/installed-%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable ".[$*]"
	touch $@
