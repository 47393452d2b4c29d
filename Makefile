# Each target installs what it needs into .venv, and again when pyproject.toml changes.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL ?= $(BIN)/python -m pip install --quiet --disable-pip-version-check
WORKERS ?= 3
LOWEST ?= .cache/lowest
BENCHMARKS ?= $(basename $(notdir $(shell grep -l '^if __name__ == "__main__"' benchmarks/*.py)))

.PHONY: demo test test-lowest lint format bench

demo: $(VENV)/.run
	$(BIN)/detector demo

test: $(VENV)/.dev
	$(BIN)/python -m tests.support.compile
	$(BIN)/python -m pytest --numprocesses $(WORKERS) --dist loadfile --no-loadscope-reorder $(ARGS)

# The tests again, in an environment of their own, with the oldest libraries that pyproject.toml allows.
test-lowest: $(VENV)/.dev
	$(BIN)/uv venv --quiet --clear --seed --python $(BIN)/python $(LOWEST)
	$(BIN)/uv pip compile --quiet --python $(LOWEST) --resolution lowest-direct --no-annotate --extra confluent \
		--output-file $(LOWEST)/pins.txt pyproject.toml >/dev/null
	$(BIN)/uv pip install --quiet --python $(LOWEST) --compile-bytecode --constraint $(LOWEST)/pins.txt --editable '.[dev]'
	NUMBA_CACHE_DIR=$(abspath $(LOWEST))/numba $(LOWEST)/bin/python -m pytest $(ARGS)

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/deptry detector

format: $(VENV)/.dev
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

# For one of them, at a small size: make bench BENCHMARKS=startup ARGS=--quick
bench: $(VENV)/.bench
	@status=0; for name in $(BENCHMARKS); do $(BIN)/python -m benchmarks.$$name $(ARGS) || status=1; done; exit $$status

# A real Kafka broker on 127.0.0.1:9092, until Ctrl-C. Needs Java 17 and Maven.
.PHONY: broker chaos failover simulate
broker: $(VENV)/.dev
	$(BIN)/python -m tests.support.broker $(ARGS)

# The long forms of the crash tests: real processes on three brokers and on one, and the seeded simulations of Kafka
# and of files. For the first two, ARGS starts with a seed.
chaos: failover
	$(BIN)/python -m tests.support.fleet $(ARGS)

failover: $(VENV)/.dev
	$(BIN)/python -m tests.support.failover $(firstword $(ARGS))

simulate: $(VENV)/.dev
	$(BIN)/python -m tests.simulation.oracle $(or $(ARGS),0 999)
	$(BIN)/python -m tests.simulation.files $(or $(ARGS),0 999)

# The long form of MQTT's crash test. ARGS is the number of kills and a seed.
.PHONY: mqtt-chaos
mqtt-chaos: $(VENV)/.dev
	$(BIN)/python -m tests.support.mqtt_chaos $(or $(ARGS),200 0)

# The Dockerfile's steps and command, outside a container. Needs root, to become the image's user.
.PHONY: image-rehearsal
image-rehearsal: $(VENV)/.dev
	$(BIN)/python -m pytest tests/integration/image_rehearsal.py

# The README's picture of the demo's report. Needs chromium, chromium-driver, pngquant and fonts-inter.
.PHONY: picture
picture: $(VENV)/.dev
	$(BIN)/python -m tests.backtest.picture

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("detector needs Python 3.11 or later: set PYTHON")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.run: pyproject.toml | $(BIN)/python
	$(INSTALL) --editable .
	@touch $@

$(VENV)/.dev $(VENV)/.bench: $(VENV)/.%: pyproject.toml | $(BIN)/python
	$(INSTALL) --editable '.[$*]'
	@touch $@ $(VENV)/.run
