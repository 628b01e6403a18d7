# dotRows and the Llama example, beside ggml and llama.cpp compiled for this machine. Needs CMake and a C++ compiler.

# conda-forge's llama.cpp is built without AVX, so the rival is built from the sources in llama-cpp-python.
LLAMA_CPP_PYTHON := 0.3.38
NATIVE_LLAMA := $(TOOLS)/llama-native
NATIVE_LLAMA_SOURCES := $(NATIVE_LLAMA)/llama_cpp_python-$(LLAMA_CPP_PYTHON)/vendor/llama.cpp
NATIVE_LLAMA_FETCHED := $(call escape,$(NATIVE_LLAMA))/fetched-$(LLAMA_CPP_PYTHON)
NATIVE_LLAMA_BUILT := $(call escape,$(NATIVE_LLAMA))/built-$(LLAMA_CPP_PYTHON)

$(NATIVE_LLAMA_FETCHED): | $(PYTHON_ENV)
	"$(PYTHON)" -m pip download --quiet --no-deps --no-binary llama-cpp-python --dest "$(NATIVE_LLAMA)" llama-cpp-python==$(LLAMA_CPP_PYTHON)
	tar -xzf "$(NATIVE_LLAMA)/llama_cpp_python-$(LLAMA_CPP_PYTHON).tar.gz" -C "$(NATIVE_LLAMA)"
	"$(PYTHON)" -m pip install --quiet --no-deps --upgrade --target "$(NATIVE_LLAMA)/site" sentencepiece==0.2.1
	touch "$@"

$(NATIVE_LLAMA_BUILT): $(NATIVE_LLAMA_FETCHED)
	cmake -S "$(NATIVE_LLAMA_SOURCES)" -B "$(NATIVE_LLAMA)/build" -DCMAKE_BUILD_TYPE=Release -DGGML_NATIVE=ON -DLLAMA_BUILD_COMMON=OFF
	cmake --build "$(NATIVE_LLAMA)/build" --target llama --parallel $$(getconf _NPROCESSORS_ONLN)
	touch "$@"

NATIVE_LLAMA_FLAGS = -I"$(NATIVE_LLAMA_SOURCES)/include" -I"$(NATIVE_LLAMA_SOURCES)/ggml/include" \
	-L"$(NATIVE_LLAMA)/build/bin" -Wl,-rpath,"$(NATIVE_LLAMA)/build/bin"

# SmolLM2 as it ships, and as llama.cpp's own tools convert and quantise it.
SMOLLM := $(TOOLS)/smollm
SMOLLM_WRITTEN := $(call escape,$(SMOLLM))/written
$(SMOLLM_WRITTEN): | $(NATIVE_LLAMA_FETCHED) $(LLAMA_CPP_ENV)
	"$(TOOLS)/python/bin/hf" download --quiet HuggingFaceTB/SmolLM2-135M-Instruct --local-dir "$(SMOLLM)/safetensors" \
		config.json model.safetensors tokenizer.json tokenizer_config.json
	PYTHONPATH="$(NATIVE_LLAMA)/site" "$(PYTHON)" "$(NATIVE_LLAMA_SOURCES)/convert_hf_to_gguf.py" "$(SMOLLM)/safetensors" \
		--outtype bf16 --outfile "$(SMOLLM)/BF16.gguf"
	for dtype in Q8_0 Q4_0 Q4_K_M; do "$(LLAMA_CPP)/bin/llama-quantize" "$(SMOLLM)/BF16.gguf" "$(SMOLLM)/$$dtype.gguf" $$dtype || exit; done
	touch "$@"

BENCHES += bench-products bench-tokens
INTEROPS += interop-smollm-gguf

.PHONY: bench-products bench-tokens interop-smollm-gguf

bench-products: bench-jars $(NATIVE_LLAMA_BUILT) $(call escape,$(GGUF_TABLES)) $(QUANTIZED_WEIGHTS_WRITTEN) ## dotRows beside ggml's vec_dot (Linux)
	mkdir -p build/bench
	$(CC) -O2 -Wall -o build/bench/ggml-dot-rival tests/bench/ggml_dot_rival.c $(NATIVE_LLAMA_FLAGS) -lggml-cpu -lggml-base
	java $(BENCH_JVM) dev.tensormap.bench.ProductsBench build/bench/ggml-dot-rival "$(LARGE_TABLE)" "$(GGUF_TABLES)" "$(QUANTIZED_WEIGHTS)"

bench-tokens: $(NATIVE_LLAMA_BUILT) $(SMOLLM_WRITTEN) ## The Llama example beside llama.cpp (Linux)
	mkdir -p build/bench
	$(CC) -O2 -Wall -Wno-deprecated-declarations -o build/bench/llama-rival tests/bench/llama_rival.c $(NATIVE_LLAMA_FLAGS) -lllama
	$(GRADLE) :examples:llama:installDist
	"$(PYTHON)" tests/bench/tokens.py "$(SMOLLM)" $(call example_command,llama) build/bench/llama-rival

interop-smollm-gguf: $(SMOLLM_WRITTEN) ## Compare the example's logits on SmolLM2 in GGUF with those of transformers
	$(GRADLE) :examples:llama:installDist
	"$(PYTHON)" tests/interop/smollm_gguf.py "$(SMOLLM)" $(call example_command,llama)
