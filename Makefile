PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

# The tests start hundreds of processes, each of which would compile nnhal anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint benchmarks generated onnx-coverage

# Simulate a camera whose NPU drops out and comes back.
demo: $(VENV)/.installed
	$(BIN)/nnhal simulate camera

test: $(VENV)/.installed-dev
	$(BIN)/pytest --numprocesses auto --dist worksteal

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmarks: $(VENV)/.installed-dev
	$(BIN)/python -m benchmarks

# Rewrite the parts of the manual that come from the code.
generated: $(VENV)/.installed
	$(BIN)/python -m hal.operations.reference > docs/operations.md
	$(BIN)/python -m scripts.interface > docs/api.md
	$(BIN)/python -m scripts.commands > docs/commands.md
	$(BIN)/python -m scripts.keys > docs/keys.md
	$(BIN)/python -m scripts.fields > docs/fields.md
	for kind in device platform scenario model command; do \
		$(BIN)/nnhal schema $$kind > docs/schemas/$$kind.json || exit; \
	done

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/.installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@ $(VENV)/.installed

onnx-coverage: $(VENV)/.installed
	$(BIN)/python -m scripts.onnx_coverage > docs/onnx-coverage.md
