# Each target installs its dependencies in .venv. The prerequisites are Python 3.14 and Rust 1.100.

PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint bench install

demo: .venv/demo.stamp install
	$(BIN)/python examples/demo.py

# The Rust tests run once for each SIMD level that this CPU supports.
test: .venv/test.stamp install
	levels=$$($(BIN)/python -c 'import gbrs; print(*gbrs._core.SIMD_LEVELS)') && \
	for level in $$levels; do GBRS_SIMD=$$level cargo test --locked --quiet || exit; done
	$(BIN)/pytest --numprocesses=2 --dist=loadfile

lint: .venv/lint.stamp install
	cargo fmt --check
	PYO3_PYTHON=$(abspath $(BIN)/python) cargo clippy --locked --all-targets --all-features -- -D warnings
	$(BIN)/ruff format --check
	$(BIN)/ruff check
	$(BIN)/mypy
	$(BIN)/python -m mypy.stubtest gbrs._core

# For example: make bench ARGS='exact --peers xgboost'
# The benchmark needs a separate environment for the peers' latest releases: the tests pin XGBoost.
bench: install $(if $(BONSAI_PYTHON),.venv/bonsai.stamp)
	$(PYTHON) -m venv .venv/bench
	.venv/bench/bin/pip install --quiet --upgrade --group bench dist/*.whl
	.venv/bench/bin/pip install --quiet --force-reinstall --no-deps dist/*.whl
	.venv/bench/bin/python benchmarks/run.py $(ARGS) \
		$(if $(BONSAI_PYTHON),--bonsai-python .venv/bonsai/bin/python)

.venv/bonsai.stamp: pyproject.toml | $(BIN)/pip
	$(BONSAI_PYTHON) -m venv .venv/bonsai
	$(BIN)/pip --python .venv/bonsai install --quiet --group bonsai
	touch $@

# All targets import gbrs from the built wheel, as user code does.
install: .venv/build.stamp
	rm -rf dist
	$(BIN)/maturin build --release --locked --quiet --interpreter $(BIN)/python --out dist
	$(BIN)/pip install --quiet --force-reinstall --no-deps dist/*.whl
	$(BIN)/pip install --quiet dist/*.whl

.venv/%.stamp: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --group $*
	touch $@

$(BIN)/pip:
	$(PYTHON) -m venv .venv
