PYTHON ?= python3
BIN := .venv/bin
ENV := .venv/installed
# pandas slows the start of every Beam process, and nothing may come to rely on it, so what needs it is kept apart.
PEERS := .venv-peers/installed
# transformers needs an older tokenizers than the other tests use.
MODELS := .venv-models/installed
# The peers of the curation benchmark, which need libraries of their own.
CURATORS := .venv-curators/installed
# Every direct dependency at the lowest version that pyproject.toml allows.
LOWEST := .venv-lowest/installed

.PHONY: run sample test test-install test-lowest test-models test-readers test-runners lists lint bench bench-runners

run: $(ENV) sample/tokens
	$(BIN)/beam-tensor run configs/main.yaml --overwrite

# Made-up input for every job file in configs/.
sample: sample/tokens sample/dialogues sample/clicks sample/frames sample/log
sample: sample/text sample/books sample/chats sample/pairs
sample: sample/ads sample/prices sample/crawl sample/forum sample/exam

sample/%: | $(ENV)
	$(BIN)/python pipelines/make_data.py $* $@.partial --rows $(if $(filter frames,$*),300,10000)
	mv $@.partial $@

test: $(ENV)
	$(BIN)/pytest -n 2

test-install: $(PEERS)
	.venv-peers/bin/pytest tests/install/test_*.py

# Numba keeps one index for a kernel, which two of its versions would each write over.
test-lowest: $(LOWEST)
	NUMBA_CACHE_DIR=$(CURDIR)/.venv-lowest/kernels .venv-lowest/bin/pytest -n 2 $(PYTEST)

test-models: $(ENV) $(MODELS)
	.venv-models/bin/pytest -rfEs tests/models

test-readers: $(ENV)
	tests/readers/run

test-runners:
	tests/runners/run

# After adding a transform.
lists: $(ENV)
	$(BIN)/python scripts/list_transforms.py

lint: $(ENV)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(ENV) $(PEERS) $(MODELS) $(CURATORS)
	.venv-peers/bin/pip install --quiet --editable '.[peers,bench]'
	.venv-peers/bin/python -m benchmarks.run $(BENCH)
	$(if $(BENCH),,$(MAKE) bench-runners)

# Every job with every fault on Flink, and the main job there at size.
bench-runners:
	tests/runners/run -m long

$(ENV): pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@

$(PEERS): pyproject.toml
	$(PYTHON) -m venv .venv-peers
	.venv-peers/bin/pip install --quiet --editable '.[dev,peers]'
	touch $@

# PyPI's PyTorch for Linux comes with gigabytes of CUDA, which uv fetches and unpacks in parallel.
$(MODELS): pyproject.toml
	$(PYTHON) -m venv .venv-models
	.venv-models/bin/pip install --quiet uv
	.venv-models/bin/uv pip install --quiet --python .venv-models --editable '.[dev,models]'
	touch $@

$(CURATORS):
	$(PYTHON) -m venv .venv-curators
	.venv-curators/bin/pip install --quiet 'rensa>=0.5,<1' 'datatrove[processing]>=0.10,<1' 'spacy>=3.8,<4' orjson pyarrow
	touch $@

$(LOWEST): pyproject.toml
	$(PYTHON) -m venv --clear .venv-lowest
	.venv-lowest/bin/pip install --quiet uv
	.venv-lowest/bin/uv pip install --quiet --python .venv-lowest --resolution lowest-direct --compile-bytecode \
		--editable '.[dev]'
	touch $@
