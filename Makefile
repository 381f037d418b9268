PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --no-compile --constraint constraints.txt --editable

.PHONY: demo test bench pins clean

demo: $(VENV)/.local
	$(BIN)/trailfold demo

test: $(VENV)/.dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/pytest

bench: $(VENV)/.dev
	$(BIN)/python -m benchmarks.orders
	$(BIN)/python -m benchmarks.shapes
	$(BIN)/python -m benchmarks.formats

# Pins the newest versions that pyproject.toml allows.
pins: clean $(BIN)/pip
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	$(BIN)/python -m pip freeze --exclude-editable > constraints.txt

clean:
	rm -rf $(VENV)

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.local $(VENV)/.dev: $(VENV)/.%: pyproject.toml constraints.txt | $(BIN)/pip
	@echo "Installing trailfold[$*] into $(VENV)..."
	$(INSTALL) '.[$*]'
	touch $@
