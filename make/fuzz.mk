# Coverage-guided fuzzing of every parser. See CONTRIBUTING.md.

FUZZ_TARGETS ?= $(basename $(notdir $(wildcard rust/fuzz/fuzz_targets/*.rs)))
FUZZ_SECONDS ?= 300
# The parsers forbid unsafe code. FUZZ_SANITIZER=address, with a nightly toolchain, watches the rest too.
FUZZ_SANITIZER ?= none
CARGO_FUZZ := $(TOOLS)/cargo-fuzz/bin/cargo-fuzz

.PHONY: fuzz

fuzz: $(call escape,$(CARGO_FUZZ)) ## Fuzz each parser for five minutes (FUZZ_TARGETS="gguf onnx" for some)
	cp Cargo.lock rust/fuzz/
	for target in $(FUZZ_TARGETS); do \
	  case $$target in \
	    index) seeds="tests/fixtures/safetensors tests/fixtures/field";; \
	    keras) seeds="$$(echo tests/fixtures/field/keras-archive*)";; \
	    quantized) seeds=rust/fuzz/corpus/quantized-seeds; mkdir -p $$seeds; \
	      for case in tests/fixtures/quantized/*; do [ ! -f $$case/model.safetensors ] || \
	        { cat $$case/config.json; head -c 1 /dev/zero; cat $$case/model.safetensors; } > $$seeds/$${case##*/}; done;; \
	    gguf|numpy|pytorch|safetensors) seeds="tests/fixtures/$$target tests/fixtures/field";; \
	    *) seeds=tests/fixtures/$$target;; \
	  esac; \
	  mkdir -p rust/fuzz/corpus/$$target && \
	  "$(CARGO_FUZZ)" run --fuzz-dir rust/fuzz --sanitizer $(FUZZ_SANITIZER) --codegen-units 16 \
	    $$target rust/fuzz/corpus/$$target $$seeds -- -max_total_time=$(FUZZ_SECONDS) \
	    -max_len=131072 -timeout=20 -rss_limit_mb=2048 -verbosity=0 -print_final_stats=1 || exit; \
	done

$(call escape,$(CARGO_FUZZ)):
	cargo install --debug --locked --root "$(TOOLS)/cargo-fuzz" cargo-fuzz@0.13.2
