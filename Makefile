PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PORT ?= 8000

.PHONY: demo test lint soak floors openapi

demo: $(VENV)/.service
	$(BIN)/wardcast serve --demo --port $(PORT)

# The solvers are compiled once first, so that the test processes do not each compile them.
test: $(VENV)/.dev
	$(BIN)/wardcast warm
	$(BIN)/pytest -q -n auto --maxprocesses 4 --dist loadfile

soak: $(VENV)/.dev
	$(BIN)/pytest -m soak -rP

floors:
	$(PYTHON) scripts/floors.py

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

openapi: $(VENV)/.service
	$(BIN)/wardcast openapi > openapi/openapi.json

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.service: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --no-compile --editable .
	touch $@

$(VENV)/.dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --no-compile --editable '.[dev]'
	touch $@ $(VENV)/.service
