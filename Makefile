PYTHON ?= python3
BIN := .venv/bin
ACCEPTANCE := defaults more_tasks patchcore candidates classification cases installs hippocampus synapse cutouts large_inputs bccd aquarium fog faults load cancel datasets near_duplicates data_scale data_limits serving fidelity pressure honesty unfamiliar labels paging epoch_scale capacity labelling drift monitoring queue_scale sweeps sweep_workers scheduling video
module = $(subst /,.,$(basename $(or $(wildcard benchmarks/*/$1.py),$(error There is no benchmark named $1))))
# Passed through the environment, so that a folder's name is never read as shell code.
export DATA

.PHONY: install tools shapes demo test test-long test-quick test-lowest lint acceptance bench bench-gpu test-gpu

install: .venv/installed

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --editable '.[dev,clearml,detr,heic,postgres,s3,video]'
	touch $@

# What the production stack's tests need and Debian lacks.
tools: .tools/bin/weed

.tools/bin/weed:
	micromamba create --yes --quiet --prefix "$$PWD/.tools" --channel conda-forge seaweedfs docker-compose

demo: install
	$(BIN)/tercel demo $${DATA:+"$$DATA"}

# The tests' networks are too small to keep two threads busy, and some tests wait, so three
# run at a time instead.
PYTEST := pytest --numprocesses 3 --dist loadgroup --no-loadscope-reorder
test: install
	OMP_NUM_THREADS=1 $(BIN)/$(PYTEST) -m 'not long'

test-long: install
	OMP_NUM_THREADS=1 $(BIN)/$(PYTEST) -m long

test-quick: install
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadscope -m 'not slow' tests

# The tests on the lowest versions of the dependencies that pyproject.toml allows. The tools in
# `dev` have no floors, so their newest are added, with the lowest versions held.
LOWEST := .venv-lowest
test-lowest:
	$(PYTHON) -m venv --clear $(LOWEST)
	$(LOWEST)/bin/pip install uv
	$(LOWEST)/bin/uv pip compile --python $(LOWEST) --resolution lowest-direct --no-deps --quiet \
		$(addprefix --extra ,clearml detr heic postgres s3 video) --output-file $(LOWEST)/floors.txt pyproject.toml
	$(LOWEST)/bin/uv pip install --python $(LOWEST) --constraints $(LOWEST)/floors.txt \
		--editable '.[dev,clearml,detr,heic,postgres,s3,video]'
	OMP_NUM_THREADS=1 $(LOWEST)/bin/$(PYTEST)

# Rewrites the client's types from the API's schema.
shapes:
	shapes=$$($(IN_PLACE) client/generate_shapes.py) && echo "$$shapes" > client/tercel/shapes.py

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# One after another, as they measure time. `make acceptance ONLY=installs` runs one.
acceptance: install $(if $(ONLY),,test-long)
	$(if $(filter patchcore,$(or $(ONLY),$(ACCEPTANCE))),$(BIN)/pip install --editable '.[patchcore]')
	@failed=0; for module in $(foreach name,$(or $(ONLY),$(ACCEPTANCE)),$(call module,$(name))); do \
		echo "== $$module"; $(BIN)/python -m $$module || failed=1; \
	done; exit $$failed

# Rewrites the tables in docs/performance.md. `make bench ONLY=potato` runs one part.
bench: install
	$(BIN)/python -m benchmarks.speed.race $(ONLY)

# These two install nothing, so that they run on a borrowed machine that has torch and no network.
IN_PLACE := PYTHONPATH=api:client:core:migrations:worker:. $(or $(wildcard $(BIN)/python),$(PYTHON))

bench-gpu:
	$(IN_PLACE) -m benchmarks.speed.race.gpu

test-gpu:
	$(IN_PLACE) -m pytest -m cuda tests/engine tests/runs tests/tasks
