CARGO ?= cargo
TARGET := $(or $(CARGO_TARGET_DIR),target)

.PHONY: demo test lint interop build bench soak fuzz package capture

# Only Rust is needed for these two.
demo:
	$(CARGO) run --release --locked -p streamfence-demo -- $(ARGS)

test: lint
	$(CARGO) test --locked --workspace --all-features

lint:
	$(CARGO) fmt --all --check
	$(CARGO) clippy --locked --workspace --all-targets --all-features -- -D warnings
	$(CARGO) clippy --locked -p streamfence --no-default-features -- -D warnings
	RUSTDOCFLAGS="-D warnings" $(CARGO) doc --locked --workspace --all-features --no-deps

# Real Node, Python, browser, nginx and Redis programs. It installs them.
interop:
	$(CARGO) build --locked --workspace --all-features --bins --examples
	smoke/interop/run
	@# The fuzz targets and the benchmark's peer are workspaces of their own, and the first needs a C++ compiler.
	for crate in smoke/fuzz smoke/peers/socketioxide; do \
		$(CARGO) fmt --check --manifest-path $$crate/Cargo.toml && \
		$(CARGO) clippy --locked --manifest-path $$crate/Cargo.toml --target-dir $(TARGET)/apart -- -D warnings || exit; \
	done

build:
	$(CARGO) build --release --locked --workspace --all-features --bin streamfence --bin streamfence-top --bin streamfence-demo

soak:
	$(CARGO) run --release --locked -p streamfence-smoke --bin soak -- $(ARGS)

# Ten minutes for each target, or `ARGS=SECONDS`.
fuzz:
	smoke/fuzz/run $(ARGS)

package:
	smoke/package/run

# Writes the README's picture from a real run of the demo.
capture:
	$(CARGO) run --release --locked -p streamfence-demo --example capture

# Linux, two cores, Node and an open-file limit above 10,100. `make bench ARGS="--runs 5 burst wide"` picks rows.
bench:
	$(CARGO) build --release --locked --manifest-path smoke/peers/socketioxide/Cargo.toml --target-dir $(TARGET)/peers
	cd smoke/peers/node && npm ci --loglevel=error --no-audit --no-fund
	$(CARGO) build --release --locked --workspace --all-features --bin bench --bin streamfence
	ulimit -n $$(ulimit -Hn) && $(TARGET)/release/bench $(ARGS)
