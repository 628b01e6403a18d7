# Real ONNX models, and the speed of loading each format.

ONNX_CASES := $(CURDIR)/build/interop/onnx
ROUNDS ?= 5

BENCHES += bench-formats
INTEROPS += interop-onnx

.PHONY: bench-formats interop-onnx

bench-formats: $(PYTHON_ENV) ## Load 3 GB from each format, uncached, beside zTensor and its own library (Linux)
	cargo build --release --package tensormap --example load
	cd tests && "$(PYTHON)" -m bench.formats ../target/release/examples/load "$(BENCH_DATA)/formats" \
	  --rounds $(ROUNDS) --formats $(FORMATS)

interop-onnx: $(PYTHON_ENV) ## Read Xenova/all-MiniLM-L6-v2's two ONNX files as the onnx package does
	rm -rf "$(ONNX_CASES)"
	cd tests && "$(PYTHON)" -m generate.onnx_models "$(ONNX_CASES)"
	TENSORMAP_TEST_FIXTURES="$(ONNX_CASES)" cargo test --package tensormap --test it contract::
