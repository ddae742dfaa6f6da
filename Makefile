PYTHON ?= python3
BIN := .venv/bin
BENCH := .venv-bench/bin/python
PYTEST := OMP_NUM_THREADS=1 $(BIN)/python -m pytest --numprocesses auto --maxprocesses 4 --ignore tests/flower --ignore tests/trackers

.PHONY: site setup demo test test-slow test-flower test-trackers test-pretrained gpu lint

setup: .venv/.installed

.venv/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

demo: setup
	$(BIN)/byzlab audit --quick --config-dir examples/demo aggregator=no_twins partition=dirichlet partition.alpha=1 seed=0
	$(BIN)/python main.py -m experiment=demo results_dir=results/demo
	$(BIN)/byzlab report results/demo --rows aggregator --cols attack

test: setup
	$(PYTEST) -m 'not slow'

test-slow: setup
	$(PYTEST) -m slow

# Flower is large, so only this target installs it. Its tests see no network but loopback.
test-flower: setup
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[dev,flower]'
	unshare --map-root-user --net $(BIN)/python -m pytest --numprocesses 2 tests/flower

# The same goes for Weights & Biases and MLflow.
test-trackers: setup
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[dev,mlflow,wandb]'
	unshare --map-root-user --net $(BIN)/python -m pytest tests/trackers

# This one downloads two small models from the Hugging Face hub.
test-pretrained: setup
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[dev,pretrained]'
	BYZLAB_DOWNLOADS=1 $(BIN)/python -m pytest tests/models/test_pretrained.py

# ByzFL needs torchvision, and so another torch than the tested one.
.venv-bench/.installed: pyproject.toml
	$(PYTHON) -m venv .venv-bench
	$(BENCH) -m pip install --quiet torch==2.14.1 torchvision==0.29.1 seaborn --editable '.[dev]'
	$(BENCH) -m pip install --quiet --no-deps byzfl==0.0.11
	touch $@

# The tests run even if a benchmark fails.
gpu: .venv-bench/.installed
	$(BENCH) -m benchmarks.gpu; timed=$$?; $(BENCH) -m pytest --numprocesses 4 -m cuda && exit $$timed

site: setup
	$(BIN)/mkdocs build

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
