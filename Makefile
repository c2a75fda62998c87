ifeq ($(OS),Windows_NT)
PYTHON ?= python
BIN := .venv/Scripts
else
PYTHON ?= python3
BIN := .venv/bin
endif
NOW = $(shell $(PYTHON) -c "import time; print(time.strftime('%Y%m%d-%H%M%S'))")
INSTALL = "$(BIN)/python" -m pip install --quiet -c constraints.txt -e
MARK = "$(BIN)/python" -c "open('$@', 'w')"

.PHONY: demo test lint

demo: .venv/installed
	"$(BIN)/fieldzoo" run experiment=demo output=runs/demo-$(NOW)

test: .venv/installed-dev
	"$(BIN)/python" -m pytest -n 2 --dist worksteal

lint: .venv/installed-dev
	"$(BIN)/ruff" check .
	"$(BIN)/ruff" format --check .
	"$(BIN)/mypy"

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(INSTALL) ".[tflite,baselines]"
	$(MARK)

.venv/installed-dev: .venv/installed
	$(INSTALL) ".[tflite,baselines,dev]"
	$(MARK)
