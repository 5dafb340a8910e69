# Each target sets up the environment that it needs. All they ask for is Python 3.11 or newer.
PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
PEERS ?= .venv-peers
TORCH ?= .venv-torch

.PHONY: demo test test-full lint docs benchmark

demo: $(VENV)/demo.installed
	$(BIN)/jaxcorr demo -o demo

test: $(VENV)/dev.installed
	$(BIN)/pytest -n auto --maxprocesses 4 -m "not full" $(ARGS)

test-full: $(VENV)/dev.installed
	$(BIN)/pytest -n auto --maxprocesses 4 $(ARGS)

lint: $(VENV)/dev.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/pyright --pythonpath $(BIN)/python
	$(BIN)/lint-imports

docs: $(VENV)/dev.installed
	$(BIN)/mkdocs build

# `make benchmark TORCH=` leaves out PyTorch, which takes several GB.
benchmark: $(VENV)/dev.installed $(PEERS:%=%/peers.requirements) $(TORCH:%=%/torch.requirements)
	$(BIN)/python -m experiments.benchmarks $(PEERS:%=--peers %/bin/python) $(TORCH:%=--torch %/bin/python) $(ARGS)

$(VENV)/%.installed: pyproject.toml
	test -x $(BIN)/pip || $(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --editable ".[$*]"
	touch $@

# Each kind of peer needs another build of OpenCV, so they live apart.
%/peers.requirements: experiments/benchmarks/requirements-peers.txt
	$(install-peers)

%/torch.requirements: experiments/benchmarks/requirements-torch.txt
	$(install-peers)

define install-peers
$(PYTHON) -m venv $(@D)
$(@D)/bin/pip install --quiet --requirement $<
touch $@
endef
