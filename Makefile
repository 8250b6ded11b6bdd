PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
INSTALLED := .venv/installed
KERNEL_PACKAGES := hccp_engine hccp_bus hccp_ingest consumers

.PHONY: demo test chaos bench lint install clean

demo: $(INSTALLED)
	$(BIN)/hccp demo

test: $(INSTALLED)-dev
	$(BIN)/pytest --numprocesses 2 --dist loadfile

chaos: $(INSTALLED)-dev
	$(BIN)/pytest -m chaos -s

# make bench ROWS="classifier latency" CAMPAIGN=path/to/folder PLANTS=path/to/folders
bench: $(INSTALLED)-dev
	$(BIN)/python -m benchmarks $(ROWS) $(if $(CAMPAIGN),--campaign $(CAMPAIGN)) $(if $(PLANTS),--plants $(PLANTS))

lint: $(INSTALLED)-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

install: $(INSTALLED)

clean:
	rm -rf .venv build dist *.egg-info .hypothesis .mypy_cache .pytest_cache .ruff_cache

$(BIN)/pip:
	$(PYTHON) -m venv .venv

# Numba's cache notices a change only in a kernel's own file, so any change to its package empties it.
.venv/kernels: $(shell find $(KERNEL_PACKAGES) -name '*.py') | $(BIN)/pip
	@find $(KERNEL_PACKAGES) -name '*.nb[ic]' -delete
	@touch $@

$(INSTALLED): pyproject.toml constraints.txt | .venv/kernels
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[demo]"
	@touch $@

$(INSTALLED)-dev: pyproject.toml constraints.txt | .venv/kernels
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[dev]"
	@touch $@ $(INSTALLED)
