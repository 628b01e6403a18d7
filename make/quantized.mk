# Quantised safetensors, beside each scheme's own library. See docs/quantized.md.

# Installed without their dependencies, which would bring CUDA. They share torch and transformers with $(PYTHON).
SCHEMES_SITE := $(TOOLS)/schemes
SCHEMES_ENV := $(call escape,$(SCHEMES_SITE))/installed-$(firstword $(shell cksum tests/generate/quantized/requirements.txt))
$(SCHEMES_ENV): | $(PYTHON_ENV)
	"$(PYTHON)" -m pip install --quiet --no-deps --no-build-isolation --upgrade --target "$(SCHEMES_SITE)" \
		--requirement tests/generate/quantized/requirements.txt
	touch "$@"
WITH_SCHEMES := cd tests && PYTHONPATH="$(SCHEMES_SITE)" "$(PYTHON)"

OTHER_SEED ?= 2
OTHER_CASES := $(CURDIR)/build/interop/quantized

BENCHES += bench-quantized
INTEROPS += interop-quantized

.PHONY: fixtures-quantized interop-quantized bench-quantized

fixtures-quantized: $(SCHEMES_ENV) ## Regenerate tests/fixtures/quantized with each scheme's own library (Linux)
	rm -rf tests/fixtures/quantized
	$(WITH_SCHEMES) -m generate.quantized fixtures/quantized --seed $(SEED)

interop-quantized: $(SCHEMES_ENV) ## Dequantise checkpoints from another seed as their own libraries do (Linux)
	rm -rf "$(OTHER_CASES)"
	$(WITH_SCHEMES) -m generate.quantized "$(OTHER_CASES)" --seed $(OTHER_SEED)
	TENSORMAP_TEST_QUANTIZED="$(OTHER_CASES)" cargo test --package tensormap --test it quantized::cases::every_case

QUANTIZED_WEIGHTS := $(BENCH_DATA)/quantized
QUANTIZED_WEIGHTS_WRITTEN := $(call escape,$(QUANTIZED_WEIGHTS))/written
$(QUANTIZED_WEIGHTS_WRITTEN): | $(SCHEMES_ENV)
	$(WITH_SCHEMES) -m bench.quantized write "$(QUANTIZED_WEIGHTS)"
	touch "$@"

MANY_WEIGHTS := $(BENCH_DATA)/many-fp8-tensors
$(call escape,$(MANY_WEIGHTS))/model.safetensors.index.json: | $(PYTHON_ENV)
	"$(PYTHON)" tests/bench/many_tensors.py "$(MANY_WEIGHTS)" 92160 163 fp8

# The allocator's settings have the libraries reuse their memory, as we do.
QUANTIZED_BENCH = $(BENCH_JVM) dev.tensormap.bench.QuantizedBench "$(QUANTIZED_WEIGHTS)" "$(MANY_WEIGHTS)" \
	env MALLOC_MMAP_MAX_=0 MALLOC_TRIM_THRESHOLD_=8000000000 PYTHONPATH="$(SCHEMES_SITE):$(CURDIR)/tests" "$(PYTHON)" -m bench.quantized serve

bench-quantized: bench-jars $(QUANTIZED_WEIGHTS_WRITTEN) $(call escape,$(MANY_WEIGHTS))/model.safetensors.index.json ## Dequantise a large weight of each scheme beside its own library (Linux)
	java -Xms1g -Xmx1g $(QUANTIZED_BENCH)
	$(if $(MODERN_JAVA_HOME),"$(MODERN_JAVA_HOME)/bin/java" -Xms1g -Xmx1g $(QUANTIZED_BENCH))
