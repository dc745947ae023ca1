PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt
OLDEST := build/oldest

.PHONY: demo test test-slow test-oldest lint install

demo: install
	$(BIN)/graphpool train --demo

test: $(VENV)/.dev
	$(BIN)/python -m pytest --numprocesses 2 --dist worksteal -m "not slow"

test-slow: $(VENV)/.dev
	$(BIN)/python -m pytest --numprocesses 2 --dist worksteal -m slow

# The model and checkpoint tests on the oldest supported transformers, laid over the same environment.
# Plugins are not discovered, as the newer huggingface_hub underneath names one that the older lacks.
test-oldest: $(VENV)/.dev $(OLDEST)/.installed
	PYTHONPATH=$(abspath $(OLDEST)) $(BIN)/python -m pytest --disable-plugin-autoload -p xdist \
		--numprocesses 2 --dist worksteal \
		tests/configuration tests/modeling tests/workflows/test_checkpoints.py tests/workflows/test_trainer.py

# mypy and import-linter cannot follow the folder mapping in setup.cfg, so they check a copy laid out as an install is.
lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	rm -rf build/typed && mkdir -p build/typed
	cp -R src/graphpool src/graphpool_cli scripts build/typed/
	cp -R configuration modeling build/typed/graphpool/
	cd build/typed && $(abspath $(BIN))/mypy --config-file ../../pyproject.toml --cache-dir ../../.mypy_cache \
		graphpool graphpool_cli scripts
	cd build/typed && $(abspath $(BIN))/lint-imports --config ../../pyproject.toml --no-cache

install: $(VENV)/.installed

$(VENV)/.installed: setup.cfg constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(INSTALL) torch
	$(INSTALL) --editable .
	touch $@

$(VENV)/.dev: $(VENV)/.installed
	$(INSTALL) --editable '.[dev]'
	touch $@

$(OLDEST)/.installed: constraints-oldest.txt $(VENV)/.installed
	rm -rf $(OLDEST)
	$(BIN)/python -m pip install --quiet --no-deps --target $(OLDEST) --requirement constraints-oldest.txt
	touch $@
