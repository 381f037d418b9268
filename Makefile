PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --no-compile --constraint constraints.txt --editable

# Libraries are compiled when first imported. Without a cache, each process would do it again.
unexport PYTHONDONTWRITEBYTECODE

# The provider's arguments, which the tests read as data. Pulumi itself is not needed.
PROVIDER_SCHEMA := pulumi-oci==5.5.0

.PHONY: demo test lint test-warehouse test-rest bench endure simulate layer image image-jdbc stack pins clean

demo: $(VENV)/.local
	$(BIN)/trailfold demo

test:
	@$(MAKE) --no-print-directory --jobs 2 --output-sync test-rest lint test-warehouse

lint: $(VENV)/.dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy

# Two halves of about equal time, which share no server.
FIRST_HALF := tests/warehouse tests/simulation tests/views

test-warehouse: $(VENV)/.dev $(VENV)/spark/.ready $(VENV)/bigquery/.ready
	$(BIN)/pytest $(FIRST_HALF)

test-rest: $(VENV)/.dev $(VENV)/.provider $(VENV)/spark/.ready
	$(BIN)/pytest $(addprefix --ignore=,$(FIRST_HALF))

endure: $(VENV)/.dev
	$(BIN)/python -m benchmarks.endurance

simulate: $(VENV)/.dev
	$(BIN)/python -m tests.simulation --seeds 10000 --jobs 2

bench: $(VENV)/.dev $(VENV)/spark/.ready
	$(BIN)/python -m benchmarks.orders
	$(BIN)/python -m benchmarks.shapes
	$(BIN)/python -m benchmarks.formats
	$(BIN)/python -m benchmarks.views
	$(BIN)/python -m benchmarks.operating
	$(BIN)/python -m benchmarks.functions
	$(BIN)/python -m benchmarks.merges
	$(BIN)/python -m benchmarks.timer_memory

# dist/layer, dist/image and dist/image-jdbc, each for Arm and x86. None needs Docker.
layer image image-jdbc: $(VENV)/.local
	$(BIN)/python -m infra.build $@

# For OCI Resource Manager.
stack:
	mkdir -p dist && rm -f dist/stack.zip
	cd infra && $(PYTHON) -m zipfile --create ../dist/stack.zip *.tf schema.yaml

# Pins the newest versions that pyproject.toml allows.
pins: clean $(BIN)/pip
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	$(BIN)/python -m pip freeze --exclude-editable > constraints.txt

clean:
	rm -rf $(VENV)

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.provider: Makefile | $(VENV)/.dev
	$(BIN)/python -m pip install --quiet --no-compile --no-deps $(PROVIDER_SCHEMA)
	touch $@

# Apache Spark and the BigQuery emulator each conflict with a library of ours.
$(VENV)/%/.ready: tests/environments/%.txt | $(BIN)/pip
	@echo "Installing $* into $(@D)..."
	$(PYTHON) -m venv --clear --without-pip $(@D)
	$(BIN)/python -m pip --python $(@D)/bin/python install --quiet --no-compile --no-deps --requirement $<
	touch $@

$(VENV)/.local $(VENV)/.dev: $(VENV)/.%: pyproject.toml constraints.txt | $(BIN)/pip
	@echo "Installing trailfold[$*] into $(VENV)..."
	$(INSTALL) '.[$*]'
	touch $@
