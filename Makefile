PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt
OLDEST := build/oldest
OLDEST_PYTHON ?= $(PYTHON)
ENGINES := build/engines
SITE_PACKAGES := -c "import sysconfig; print(sysconfig.get_path('purelib'))"
NUMERIC_TESTS := tests/modeling tests/encoding tests/released tests/blending/test_linear_terms.py tests/blending/test_spreading.py

.PHONY: demo test test-slow test-avx2 test-oldest test-engines laid-out lint docs install

demo: install
	$(BIN)/graphpool train --demo

test: $(VENV)/.dev
	$(BIN)/python -m pytest --numprocesses 2 --dist worksteal -m "not slow"

test-slow: $(VENV)/.dev
	$(BIN)/python -m pytest --numprocesses 2 --dist worksteal -m "slow and not engines"

# The numeric tests again, with torch's kernels held to AVX2, so that none comes to depend on a wider processor.
test-avx2: $(VENV)/.dev
	ATEN_CPU_CAPABILITY=avx2 ONEDNN_MAX_CPU_ISA=AVX2 MKL_ENABLE_INSTRUCTIONS=AVX2 \
		$(BIN)/python -m pytest --numprocesses 2 --dist worksteal -m "not slow" $(NUMERIC_TESTS)

# The quick tests again, on the lowest versions that setup.cfg allows.
test-oldest: $(OLDEST)/.installed
	$(OLDEST)/bin/python -m pytest --numprocesses 2 --dist worksteal -m "not slow"

# The manual's examples on Spark, which needs Java 17 or later, and on Ray.
test-engines: $(ENGINES)/.installed
	$(ENGINES)/bin/python -m pytest tests/engines

# Static tools cannot follow the folder mapping in setup.cfg, so they read a copy laid out as an install is.
laid-out:
	rm -rf build/typed && mkdir -p build/typed
	cp -R src/graphpool src/graphpool_cli scripts build/typed/
	cp -R configuration modeling build/typed/graphpool/

lint: $(VENV)/.dev laid-out
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	cd build/typed && $(abspath $(BIN))/mypy --config-file ../../pyproject.toml --cache-dir ../../.mypy_cache \
		graphpool graphpool_cli scripts
	cd build/typed && $(abspath $(BIN))/lint-imports --config ../../pyproject.toml --no-cache

# A broken link or anchor fails the build.
docs: $(VENV)/.docs laid-out
	NO_MKDOCS_2_WARNING=1 $(BIN)/mkdocs build

install: $(VENV)/.installed

$(VENV)/.installed: setup.cfg constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(INSTALL) torch
	$(INSTALL) --editable .
	touch $@

$(VENV)/.dev: $(VENV)/.installed
	$(INSTALL) --editable '.[dev]'
	touch $@

$(VENV)/.docs: $(VENV)/.installed
	$(INSTALL) --editable '.[docs]'
	touch $@

# It holds only the engines, and sees the main environment's packages.
$(ENGINES)/.installed: tests/engines/requirements.txt | $(VENV)/.dev
	$(BIN)/python -m venv --clear --without-pip $(ENGINES)
	echo "import site; site.addsitedir('$$($(BIN)/python $(SITE_PACKAGES))')" \
		> "$$($(ENGINES)/bin/python $(SITE_PACKAGES))/main.pth"
	$(ENGINES)/bin/python -m pip install --quiet --no-compile --constraint constraints.txt --requirement $<
	touch $@

# It sees the packages of OLDEST_PYTHON, so one that has torch saves a download of several gigabytes.
$(OLDEST)/.installed: constraints-oldest.txt setup.cfg
	$(OLDEST_PYTHON) -m venv --clear --system-site-packages $(OLDEST)
	$(OLDEST)/bin/python -m pip install --quiet --constraint constraints-oldest.txt --editable '.[dev]'
	touch $@
