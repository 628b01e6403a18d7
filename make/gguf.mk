# GGUF and the ggml types, beside llama.cpp. Needs micromamba or conda.

LLAMA_CPP_VERSION := 9222
LLAMA_CPP := $(TOOLS)/llama.cpp
LLAMA_CPP_ENV := $(LLAMA_CPP)/installed-$(LLAMA_CPP_VERSION)
$(LLAMA_CPP_ENV):
	rm -rf "$(LLAMA_CPP)"
	scripts/conda-install "$(LLAMA_CPP)" "llama.cpp=$(LLAMA_CPP_VERSION)=cpu*"
	touch "$@"

.PHONY: fixtures-dtypes

fixtures-dtypes: $(PYTHON_ENV) $(LLAMA_CPP_ENV) ## Regenerate the digests of every dtype's values
	cd tests && "$(PYTHON)" -m generate.dtypes fixtures/dtypes.json --llama-cpp "$(LLAMA_CPP)"
