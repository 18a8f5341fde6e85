PYTHON ?= python3
CORES ?= all
BIN := .venv/bin
READY := .venv/.ready
AXE := build/axe/node_modules/axe-core/axe.min.js
IN_PARALLEL := --numprocesses auto --maxprocesses 4 --dist loadgroup --no-loadscope-reorder
MODELS ?= resnet50 convnext mobilenet unet r3d18 whisper wav2vec2 bilstm vit bert gpt2

.PHONY: report example quick test test-system test-all lint lock suites llama

report: $(READY)
	$(BIN)/layerlab report $(if $(filter-out all,$(CORES)),--cores $(CORES))

example: $(READY)
	$(BIN)/layerlab example

quick: $(READY)
	$(BIN)/pytest $(IN_PARALLEL) -m 'not real and not slow and not system'

# The GPU tests need the card to themselves.
test: $(READY)
	$(BIN)/pytest $(if $(LAYERLAB_TEST_CUDA_PYTHON),,$(IN_PARALLEL))

test-system: $(READY) $(AXE)
	$(BIN)/pytest $(IN_PARALLEL) -m 'slow or system'

test-all: $(READY) $(AXE)
	PYTEST_ADDOPTS="-m '' --durations 40" $(MAKE) test

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

# Imports the shipped suites of real architectures again.
suites: $(READY)
	for model in $(MODELS); do \
		$(BIN)/layerlab import script tools/zoo.py --layers-only -s model-zoo -o benchmarks/$$model.yaml -- $$model || exit; \
	done

# The optimizer and attention call other operators on a CPU, so this takes the Python of a CUDA build.
llama: $(READY)
	$(BIN)/layerlab import script tools/llama.py -s $(CUDA_PYTHON) -o benchmarks/llama.yaml -- 1024 512

# After a change to the dependencies in pyproject.toml.
lock:
	$(BIN)/uv pip compile pyproject.toml --extra dev --universal --python-version 3.11 \
		--generate-hashes --no-header --no-annotate --quiet --output-file requirements.lock

$(AXE):
	npm install --silent --no-audit --no-fund --prefix build/axe axe-core@4.14.1

# Bytecode only saves time, so a file that does not compile is no error. Packages' own tests would double the work.
$(READY): requirements.lock pyproject.toml
	$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "layerlab needs Python 3.11 or later")'
	$(PYTHON) -m venv .venv
	sed -n '/^uv==/,/[^\\]$$/p' requirements.lock | $(BIN)/pip install --quiet --require-hashes --requirement /dev/stdin
	$(BIN)/uv pip install --quiet --python $(BIN)/python --require-hashes --no-deps --requirement requirements.lock
	$(BIN)/uv pip install --quiet --python $(BIN)/python --no-deps --editable .
	$(BIN)/python -m compileall -qq -j 0 -x '/tests?/' src .venv/lib || true
	touch $@
