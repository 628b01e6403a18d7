# GGUF and the ggml types, beside llama.cpp. Needs micromamba or conda.

LLAMA_CPP_VERSION := 9222
LLAMA_CPP := $(TOOLS)/llama.cpp
LLAMA_CPP_ENV := $(LLAMA_CPP)/installed-$(LLAMA_CPP_VERSION)
$(LLAMA_CPP_ENV):
	rm -rf "$(LLAMA_CPP)"
	scripts/conda-install "$(LLAMA_CPP)" "llama.cpp=$(LLAMA_CPP_VERSION)=cpu*"
	touch "$@"

LLAMA_CPP_CASES := $(CURDIR)/build/interop/llama.cpp

INTEROPS += interop-gguf

.PHONY: fixtures-dtypes interop-gguf

interop-gguf: $(PYTHON_ENV) $(LLAMA_CPP_ENV) ## Read what llama.cpp quantises, splits and merges as the gguf package does
	rm -rf "$(LLAMA_CPP_CASES)"
	cd tests && "$(PYTHON)" -m generate.llama_cpp "$(LLAMA_CPP_CASES)" --llama-cpp "$(LLAMA_CPP)"
	TENSORMAP_TEST_FIXTURES="$(LLAMA_CPP_CASES)" cargo test --package tensormap --test it contract::

fixtures-dtypes: $(PYTHON_ENV) $(LLAMA_CPP_ENV) ## Regenerate the digests of every dtype's values
	cd tests && "$(PYTHON)" -m generate.dtypes fixtures/dtypes.json --llama-cpp "$(LLAMA_CPP)"
