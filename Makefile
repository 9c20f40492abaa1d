PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
SAMPLE := samples/FillFrom
DEMO := build/demo
# An editable install follows Python files by itself, but neither these nor a module that
# becomes a package.
NATIVE := pyproject.toml CMakeLists.txt $(shell find native nnpkg -name CMakeLists.txt -o -name '*.cc' -o -name '*.h' -o -name __init__.py)
# The newest is the last that LiteRT has a wheel for.
OLDEST_PYTHON := 3.10
NEWEST_PYTHON := 3.14
MICROMAMBA ?= micromamba
GRAPHS ?= 3000

.PHONY: demo test test-pythons test-oldest test-newest test-graphs lint sanitize sanitized-build bench

demo: $(VENV)/nnpkg.stamp
	mkdir -p $(DEMO)
	$(BIN)/python $(SAMPLE)/make_model.py $(DEMO)/model.tflite --input $(DEMO)/x.npy
	$(BIN)/nnpkg pack $(DEMO)/model.tflite --op FillFrom=$(SAMPLE)/kernel.cc -o $(DEMO)/FillFrom --force
	$(BIN)/nnpkg validate $(DEMO)/FillFrom
	$(BIN)/nnpkg run $(DEMO)/FillFrom --trust -i $(DEMO)/x.npy

test: $(VENV)/test.stamp
	$(BIN)/python -m pytest $(ARGS)

test-pythons: test-oldest test-newest

test-oldest: build/python-$(OLDEST_PYTHON)/lowest.stamp
	$(<D)/bin/python -m pytest $(ARGS)

# Some peers have no wheel for it, so their tests may skip.
test-newest: build/python-$(NEWEST_PYTHON)/latest.stamp
	NNPKG_TEST_NO_SKIPS= $(<D)/bin/python -m pytest $(ARGS)

lint: $(VENV)/test.stamp $(VENV)/lint.stamp
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# The native code and the op library under the address and undefined-behaviour sanitizers.
sanitized-build: $(VENV)/test.stamp $(VENV)/lint.stamp
	$(BIN)/cmake -S . -B build/sanitize -DPython_EXECUTABLE=$(abspath $(BIN))/python -DNNPKG_SANITIZE=ON -DNNPKG_WERROR=ON
	$(BIN)/cmake --build build/sanitize --parallel 2 -- --no-print-directory
	$(BIN)/cmake --install build/sanitize --prefix build/sanitize/install

# Leak checks are off because Python frees little at exit; the soak test watches for leaks.
SANITIZED_PYTEST = \
  _NNPKG_NATIVE=$(CURDIR)/build/sanitize/install/nnpkg/_native ASAN_OPTIONS=detect_leaks=0 \
  LD_PRELOAD="$$($(CXX) -print-file-name=libasan.so) $$($(CXX) -print-file-name=libstdc++.so)" \
  $(BIN)/python -m pytest --capture=sys -m "not unsanitized" $(ARGS)

sanitize: sanitized-build
	$(SANITIZED_PYTEST) tests/ops tests/runtime tests/project/test_real_models.py

test-graphs: sanitized-build
	NNPKG_GRAPHS=$(GRAPHS) $(SANITIZED_PYTEST) tests/generated/test_graphs.py

bench: $(VENV)/bench.stamp
	$(BIN)/python benchmarks/compare.py $(ONLY)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/nnpkg.stamp: $(NATIVE) | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/%.stamp: $(NATIVE) | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[$*]'
	touch $@ $(VENV)/nnpkg.stamp

.PRECIOUS: build/python-%/bin/python
build/python-%/bin/python:
	$(MICROMAMBA) create --yes --quiet --prefix $(CURDIR)/build/python-$* \
	  --override-channels --channel conda-forge python=$* pip

build/python-%/latest.stamp: $(NATIVE) | build/python-%/bin/python
	$(@D)/bin/python -m pip install --quiet --prefer-binary --editable '.[test]'
	touch $@

# Each "name>=version" in pyproject.toml becomes the constraint name==version.
build/python-%/lowest.stamp: $(NATIVE) | build/python-%/bin/python
	grep -oE '"[A-Za-z][A-Za-z0-9_-]*>=[0-9.]+' pyproject.toml | sed 's/"//; s/>=/==/' > $(@D)/lowest.txt
	$(@D)/bin/python -m pip install --quiet --prefer-binary --constraint $(@D)/lowest.txt --editable '.[test]'
	touch $@
