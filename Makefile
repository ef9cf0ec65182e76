PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready
UV := .uv/bin/uv

# These reach the commands unexpanded, through the environment, so a file name stays text.
TEXT_VARIABLES := INPUT SIZE CORES CHIP PLOT BLOCK SIM SEED
$(foreach name,$(TEXT_VARIABLES),$(eval override $(name) := $$(value $(name))))
export $(TEXT_VARIABLES)
override ARGS := $(value ARGS)
override WAVES := $(value WAVES)
unexport ARGS WAVES
MAKEOVERRIDES :=

argument = $(if $($(1)),$(2) "$$$(1)")
FFT_OPTIONS = $(call argument,INPUT) $(call argument,SIZE,--size) $(call argument,CORES,--cores) \
	$(call argument,CHIP,--chip) $(call argument,PLOT,--plot) $(ARGS)

.PHONY: help sim waves tb test test-all lint

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / {printf "  make %-9s %s\n", $$1, $$2}' Makefile

sim: $(READY) ## Run an FFT on the chip [INPUT= SIZE= CORES= CHIP= PLOT= ARGS=]
	@$(BIN)/godsont fft $(FFT_OPTIONS)

waves: $(READY) ## Write build/waves/fft.fst with a view, and open GTKWave [as for sim]
	@mkdir -p build/waves
	@$(BIN)/godsont fft --wave build/waves/fft.fst --open $(FFT_OPTIONS)

tb: $(READY) ## Run the cocotb benches [BLOCK= SIM=icarus|verilator SEED= WAVES=1]
	@$(BIN)/godsont tb $(call argument,BLOCK) $(call argument,SIM,--sim) $(call argument,SEED,--seed) \
		$(if $(WAVES),--waves) $(ARGS)

test: $(READY) ## Run the tests and the benches
	$(BIN)/pytest -n auto --maxprocesses 4 -m "not slow" $(ARGS)

test-all: $(READY) ## Run the long tests too
	$(BIN)/pytest -n auto --maxprocesses 4 $(ARGS)

lint: $(READY) ## Check style and types
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy

# uv finds the Python that .python-version names, and downloads it if it is not installed.
$(READY): pyproject.toml uv.lock .python-version | $(UV)
	@echo "Installing the Python packages into .venv" >&2
	@$(UV) sync --quiet --frozen --inexact
	@touch $@

# Runs outside the checkout, where pyenv's python3 would fail without the version in .python-version.
$(UV):
	@checkout=$$PWD && cd / && $(PYTHON) -m venv "$$checkout/.uv"
	@.uv/bin/python -m pip install --quiet uv
