PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
SAMPLE := samples/FillFrom
DEMO := build/demo
# An editable install follows Python files by itself, but not these.
NATIVE := pyproject.toml CMakeLists.txt $(shell find src -name '*.cc' -o -name '*.h')

.PHONY: demo test lint sanitize bench

demo: $(VENV)/nnpkg.stamp
	mkdir -p $(DEMO)
	$(BIN)/python $(SAMPLE)/make_model.py $(DEMO)/model.tflite --input $(DEMO)/x.npy
	$(BIN)/nnpkg pack $(DEMO)/model.tflite --op FillFrom=$(SAMPLE)/kernel.cc -o $(DEMO)/FillFrom --force
	$(BIN)/nnpkg validate $(DEMO)/FillFrom
	$(BIN)/nnpkg run $(DEMO)/FillFrom --trust -i $(DEMO)/x.npy

test: $(VENV)/test.stamp
	$(BIN)/python -m pytest

lint: $(VENV)/test.stamp $(VENV)/lint.stamp
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# The bridge and the op library under the address and undefined-behaviour sanitizers.
# Leak checks are off because Python frees little at exit; the soak test watches for leaks.
sanitize: $(VENV)/test.stamp $(VENV)/lint.stamp
	$(BIN)/cmake -S . -B build/sanitize -DNNPKG_SANITIZE=ON -DNNPKG_WERROR=ON
	$(BIN)/cmake --build build/sanitize --parallel 2 -- --no-print-directory
	$(BIN)/cmake --install build/sanitize --prefix build/sanitize/install
	_NNPKG_NATIVE=$(CURDIR)/build/sanitize/install/nnpkg/_native ASAN_OPTIONS=detect_leaks=0 \
	LD_PRELOAD="$$($(CXX) -print-file-name=libasan.so) $$($(CXX) -print-file-name=libstdc++.so)" \
	$(BIN)/python -m pytest --capture=sys -m "not unsanitized" tests/ops tests/test_session.py \
	  tests/test_python_kernels.py tests/test_native_kernels.py tests/test_holding_up.py \
	  tests/test_providers.py tests/test_real_models.py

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
