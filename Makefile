PYTHON ?= python3
BIN := .venv/$(if $(filter Windows_NT,$(OS)),Scripts,bin)

.PHONY: run test lint

run: .venv/run-ready
	$(BIN)/python textcls.py --data split_csv

test: export OMP_NUM_THREADS = 1
test: .venv/test-ready
	$(BIN)/python -m pytest -n auto --maxprocesses 4 --dist worksteal

lint: .venv/test-ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

.venv/run-ready: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install -e .
	touch $@

.venv/test-ready: .venv/run-ready
	$(BIN)/python -m pip install -e ".[all,dev]"
	touch $@
