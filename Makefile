# `make help` lists the targets. Those that build, run, test and lint are here, and make/ has a file for each other verb.

.DEFAULT_GOAL := help
.DELETE_ON_ERROR:
# Cargo and Gradle use every core themselves, and benchmarks must not overlap.
.NOTPARALLEL:

# A path may hold spaces. It is quoted in a recipe, and goes through `escape` to be a target or a prerequisite.
space := $() $()
escape = $(subst $(space),\$(space),$(1))

# Tools and data that the build fetches or writes for itself.
TOOLS := $(or $(TENSORMAP_TOOLS),.tools)
TOOLS := $(if $(filter /%,$(firstword $(TOOLS))),,$(CURDIR)/)$(TOOLS)
export TENSORMAP_TOOLS := $(TOOLS)
BENCH_DATA ?= $(TOOLS)/bench-data
LARGE_TABLE := $(BENCH_DATA)/table

GRADLE ?= scripts/gradle --console=plain

# Gradle runs Cargo only after it has fetched its plugins and compiled its scripts, which at first takes a minute or more.
# This starts the same build at once. The pipe runs the two side by side, and leaves the outcome to Gradle. On musl, only
# Gradle knows the flags.
BUILD_LIBRARY := cargo rustc --package tensormap-jni --profile $(or $(TENSORMAP_CARGO_PROFILE),release)
GRADLE_BESIDE_CARGO = $(if $(findstring musl,$(shell rustc -vV)),,$(BUILD_LIBRARY) |) $(GRADLE)

# A JDK 22 or later, or nothing.
ifndef MODERN_JAVA_HOME
MODERN_JAVA_HOME := $(shell scripts/modern-java-home)
endif
ifneq ($(MODERN_JAVA_HOME),)
export MODERN_JAVA_HOME
endif

# DJL, which some examples and benchmarks use, otherwise reports its use over the network.
export OPT_OUT_TRACKING := true
export DJL_OFFLINE := true

OFFLINE := HF_HUB_OFFLINE=1 HF_HUB_DISABLE_TELEMETRY=1

# A benchmark on the JVM depends on bench-jars, and runs `java $(BENCH_JVM) dev.tensormap.bench.Name`.
BENCH_JVM := --enable-native-access=ALL-UNNAMED -cp "$(CURDIR)/jvm/bench/build/lib/*"

example_command = jvm/examples/$(1)/build/install/$(1)/bin/$(1)

include make/install.mk make/generate.mk make/release.mk make/check.mk make/bench.mk

help: ## List the targets
	@grep -hE '^[a-z][a-z0-9-]*:.*## ' $(MAKEFILE_LIST) | sort | awk -F ':.*## ' '{ printf "  %-24s %s\n", $$1, $$2 }'

# Build and run

dist: ## Leave the library's jar, its runtime jars and the tensormap command in build/dist/
	$(GRADLE_BESIDE_CARGO) :tensormap-hub:dist
	cargo build --release --package tensormap-cli
	install -m 755 "$(or $(CARGO_TARGET_DIR),target)/release/tensormap" build/dist/tensormap

demo: ## Map a table of over 4 GB under a 64 MB heap (MODEL=folder samples a real checkpoint)
	$(GRADLE_BESIDE_CARGO) --quiet :demo:install
	@java -Xmx64m --enable-native-access=ALL-UNNAMED -cp "jvm/demo/build/lib/*" dev.tensormap.demo.DemoKt $(if $(MODEL),"$(MODEL)")

# The prompt goes by way of the environment, unexpanded, so that quotes, dollars and newlines arrive as typed.
unexport PROMPT
example: export EXAMPLE_PROMPT := $(or $(value PROMPT),The capital of France is)
example: ## Continue PROMPT="..." with SmolLM2 (optional: TOKENS=32, MODEL=folder)
	@$(GRADLE) --quiet :examples:llama:installDist >&2
	@printf %s "$$EXAMPLE_PROMPT" | $(call example_command,llama) $(if $(MODEL),--model "$(MODEL)") $(if $(TOKENS),--tokens "$(TOKENS)")

example-spark: ## Search the rows of MODEL=checkpoint TABLE=name nearest to ROWS="1 2", on two Spark executors
	$(GRADLE) --quiet :examples:spark:run --args '"$(or $(MODEL),$(error Set MODEL))" "$(or $(TABLE),model.embed_tokens.weight)" $(or $(ROWS),0)'

# Test

test: ## Run all Rust and JUnit tests
	@scripts/with-totals $(MAKE) --no-print-directory --keep-going test-rust test-jvm

test-rust:
	cargo test --workspace --no-fail-fast

GRADLE_TESTS := :tensormap:test :tensormap:testModern :tensormap-hub:test :tensormap-hub:testVirtualThreads \
	$(if $(MODERN_JAVA_HOME),:tensormap-ffm:test) :examples:llama:test :examples:recipes:test

test-jvm:
	$(GRADLE_BESIDE_CARGO) --continue $(GRADLE_TESTS)

test-examples: ## Test the examples that need large third-party jars
	$(GRADLE) :examples:handoff:test :examples:spark:test

# Lint

lint: lint-rust lint-kotlin lint-make lint-python lint-samples ## Check formatting, warnings, types and the public API

lint-rust:
	cargo fmt --all --check
	cargo fmt --manifest-path rust/fuzz/Cargo.toml --check
	cargo clippy --workspace --all-targets -- -D warnings
	cargo check --package tensormap --no-default-features

# The docs quote these examples, and `make test` does not build them.
lint-kotlin:
	$(GRADLE) :ktlintCheck apiCheck :examples:digests:classes :examples:handoff:classes :examples:spark:classes

lint-make:
	scripts/check-spaced-path
	scripts/with-totals false | tail -n 1 | grep -qx '0 passed, 1 failed, 0 skipped'

lint-python: $(LINTERS_ENV)
	"$(LINTERS)/ruff" format --check
	"$(LINTERS)/ruff" check
	"$(LINTERS)/mypy"

# Every Kotlin, Java and Rust block in README.md and docs/ must be an excerpt of a source file that is compiled.
lint-samples: $(LINTERS_ENV)
	"$(LINTERS)/python" scripts/check_samples.py

format: $(LINTERS_ENV) ## Format all Rust, Kotlin and Python
	cargo fmt --all
	cargo fmt --manifest-path rust/fuzz/Cargo.toml
	$(GRADLE) :ktlintFormat
	"$(LINTERS)/ruff" check --fix-only --quiet
	"$(LINTERS)/ruff" format

api-dump: ## Record the public Kotlin API after a deliberate change
	$(GRADLE) apiDump

.PHONY: help dist demo example example-spark test test-rust test-jvm test-examples lint lint-rust lint-kotlin lint-make \
	lint-python lint-samples format api-dump
