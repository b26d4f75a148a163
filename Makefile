PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PIP := $(BIN)/pip install --quiet $(PIP_FLAGS)
INSTALL ?= $(PIP)
PYTEST := $(BIN)/python -m pytest --numprocesses 2 --dist loadgroup --no-loadscope-reorder

.PHONY: run test test-slow test-all test-oldest lint install

run: install
	$(BIN)/python -m olora_ray.tune --order 5 --preset demo --trials 4

test: install
	$(PYTEST) -m "not slow"

test-slow: install
	$(PYTEST) -m slow

test-all: test test-slow

# The oldest releases that pyproject.toml admits, in an environment of their own. TESTS picks others.
OLDEST ?= build/oldest
TESTS ?= -m "not slow"

test-oldest: $(OLDEST)/.installed
	$(subst $(BIN),$(OLDEST)/bin,$(PYTEST)) $(TESTS)

$(OLDEST)/.installed: pyproject.toml
	$(PYTHON) -m venv --clear $(OLDEST)
	$(OLDEST)/bin/pip install --quiet uv
	$(OLDEST)/bin/uv pip compile --quiet --resolution lowest-direct pyproject.toml \
		--extra graph --extra tensorboard --extra wandb --extra mlflow \
		--python $(OLDEST) --output-file $(OLDEST)/pins.txt
	DS_BUILD_OPS=0 $(OLDEST)/bin/uv pip install --quiet --python $(OLDEST) \
		-c $(OLDEST)/pins.txt -e '.[dev]'
	touch $@

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

install: $(VENV)/.installed

# DeepSpeed's set-up looks at torch, so that comes first. With DS_BUILD_OPS=0 it compiles nothing.
$(VENV)/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(PIP) -c constraints.txt torch
	DS_BUILD_OPS=0 $(INSTALL) -c constraints.txt -e '.[dev]'
	touch $@
