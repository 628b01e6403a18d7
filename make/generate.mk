# Regenerates the tests' files with each format's own library. See tests/generate/README.md.

SEED ?= 1
FRESH_FIXTURES := $(CURDIR)/build/fixtures

fixtures: $(PYTHON_ENV) $(TENSO_V2_ENV) $(if $(FORMATS),,fixtures-field) ## Regenerate tests/fixtures (FORMATS="gguf onnx" for some)
	rm -rf "$(FRESH_FIXTURES)"
	cd tests && "$(PYTHON)" -m generate "$(FRESH_FIXTURES)" --seed $(SEED) --tenso-v2 "$(TENSO_V2)" --format $(FORMATS)
	cd "$(FRESH_FIXTURES)" && for folder in */*; do rm -rf "$(CURDIR)/tests/fixtures/$$folder"; done
	cp -R "$(FRESH_FIXTURES)/." tests/fixtures

fixtures-field: $(PYTHON_ENV)
	cd tests && "$(PYTHON)" -m generate.field fixtures/field --seed $(SEED)

fixtures-dtypes: $(PYTHON_ENV) $(LLAMA_CPP_ENV) ## Regenerate the digests of every dtype's values
	cd tests && "$(PYTHON)" -m generate.dtypes fixtures/dtypes.json --llama-cpp "$(LLAMA_CPP)"

fixtures-quantized: $(SCHEMES_ENV) ## Regenerate tests/fixtures/quantized with each scheme's own library (Linux)
	rm -rf tests/fixtures/quantized
	$(WITH_SCHEMES) -m generate.quantized fixtures/quantized --seed $(SEED)

fixtures-conversions: $(MODEL_LIBRARIES_ENV) $(SCHEMES_ENV) ## Regenerate tests/conversions
	cd tests && $(OFFLINE) PYTHONPATH="$(MODEL_LIBRARIES):$(SCHEMES_SITE)" "$(PYTHON)" -m generate.conversions conversions --seed $(SEED)

fixtures-gguf-models: $(NATIVE_LLAMA_FETCHED) $(LLAMA_CPP_ENV) ## Regenerate tests/gguf with llama.cpp's converter and quantiser
	cd tests && PYTHONPATH="$(NATIVE_LLAMA)/site" "$(PYTHON)" -m generate.gguf_models gguf --llama-cpp "$(LLAMA_CPP)" --sources "$(NATIVE_LLAMA_SOURCES)"

fixtures-examples: $(PYTHON_ENV) ## Regenerate the tiny models that the examples' tests run
	cd tests && "$(PYTHON)" -m generate.examples ../jvm/examples

.PHONY: fixtures fixtures-field fixtures-dtypes fixtures-quantized fixtures-conversions fixtures-gguf-models fixtures-examples
