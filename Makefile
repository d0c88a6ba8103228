PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PORT ?= 8000
PROVIDER := tests/web/hospital/node_modules

.PHONY: demo test lint soak floors openapi

demo: $(VENV)/.service
	$(BIN)/wardcast serve --demo --port $(PORT)

# The solvers are compiled once first, so that the test processes do not each compile them.
test: $(VENV)/.dev $(PROVIDER)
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

# The OpenID provider that the tests sign on through. Without npm, those tests skip.
$(PROVIDER): tests/web/hospital/package.json
	if command -v npm > /dev/null; then cd $(<D) && npm install --silent --no-package-lock --ignore-scripts && touch $(@F); fi
