# Each benchmark runs beside its baseline, with nothing else running. See docs/performance.md.

bench: bench-cold-model bench-digests bench-formats bench-gguf bench-hub bench-open bench-products bench-quantize bench-quantized bench-read-ahead bench-rivals bench-rows bench-split bench-start bench-tenso bench-tokens bench-turns bench-warm bench-write ## Run every benchmark that needs no argument

# PREBUILT=build/native measures the libraries that `make dist-jars` has built.
BENCH_GRADLE = $(GRADLE) $(if $(PREBUILT),-Ptensormap.prebuilt=$(PREBUILT))

bench-jars:
	$(BENCH_GRADLE) :bench:install

# Data

MANY_TENSORS := $(BENCH_DATA)/many-tensors
MANY_TENSORS_INDEX := $(call escape,$(MANY_TENSORS))/model.safetensors.index.json
$(MANY_TENSORS_INDEX): | $(PYTHON_ENV)
	"$(PYTHON)" tests/bench/many_tensors.py "$(MANY_TENSORS)" 92160 163

MANY_WEIGHTS := $(BENCH_DATA)/many-fp8-tensors
$(call escape,$(MANY_WEIGHTS))/model.safetensors.index.json: | $(PYTHON_ENV)
	"$(PYTHON)" tests/bench/many_tensors.py "$(MANY_WEIGHTS)" 92160 163 fp8

QUANTIZED_WEIGHTS := $(BENCH_DATA)/quantized
QUANTIZED_WEIGHTS_WRITTEN := $(call escape,$(QUANTIZED_WEIGHTS))/written
$(QUANTIZED_WEIGHTS_WRITTEN): | $(SCHEMES_ENV)
	$(WITH_SCHEMES) -m bench.quantized write "$(QUANTIZED_WEIGHTS)"
	touch "$@"

GGUF_TABLES := $(BENCH_DATA)/quantised-tables.gguf
$(call escape,$(GGUF_TABLES)): | $(PYTHON_ENV) $(LLAMA_CPP_ENV)
	mkdir -p "$(BENCH_DATA)"
	cd tests && "$(PYTHON)" -m generate.gguf_bench "$@" --llama-cpp "$(LLAMA_CPP)"

# Opening and reading

ROWS_BENCH = $(BENCH_JVM) dev.tensormap.bench.RowsBench "$(LARGE_TABLE)"

bench-rows: bench-jars ## Rows of a 4.7 GB table, cached and not, beside a JDK loop
	java $(ROWS_BENCH) uncached unread cached
	$(if $(MODERN_JAVA_HOME),"$(MODERN_JAVA_HOME)/bin/java" $(ROWS_BENCH) unread cached)
	java $(BENCH_JVM) dev.tensormap.bench.DeflatedRowsBench "$(BENCH_DATA)/deflated"
	tests/bench/with-file-systems "$(BENCH_DATA)/file-systems" java $(BENCH_JVM) dev.tensormap.bench.FileSystemsBench

bench-cached-row: bench-jars ## Single cached rows, beside OTHER_JAR
	java $(BENCH_JVM) dev.tensormap.bench.CachedRowBench "$(BENCH_DATA)/cached-row" "$(or $(OTHER_JAR),$(error Set OTHER_JAR))"

bench-split: bench-jars ## Rows and products of a table in eight files, beside one in a single file
	java -Xmx1g $(BENCH_JVM) dev.tensormap.bench.SplitTableBench "$(BENCH_DATA)/split"

bench-digests: bench-jars ## A whole cached read, with and without the check of its digest
	java -Xmx1g $(BENCH_JVM) dev.tensormap.bench.DigestsBench "$(BENCH_DATA)/digests"

bench-turns: bench-jars ## Three compressed tensors, read in turns and one after another
	java -Xmx1g $(BENCH_JVM) dev.tensormap.bench.TurnsBench "$(BENCH_DATA)/turns"

bench-open: bench-jars $(PYTHON_ENV) $(MANY_TENSORS_INDEX) ## Opening 92,160 tensors, beside Python's safetensors
	java $(BENCH_JVM) dev.tensormap.bench.OpenBench "$(MANY_TENSORS)" "$(PYTHON)" tests/bench/open_safetensors.py

bench-start: bench-jars ## From the start of a JVM to the first row
	java $(BENCH_JVM) dev.tensormap.bench.StartBench "$(LARGE_TABLE)"

bench-rivals: $(MANY_TENSORS_INDEX) ## Beside Jlama and DJL, on JDK 22 or later
ifeq ($(MODERN_JAVA_HOME),)
	@echo "Skipping Jlama and DJL: set MODERN_JAVA_HOME to a JDK 22 or later."
else
	$(BENCH_GRADLE) :bench:rivals:install
	"$(MODERN_JAVA_HOME)/bin/java" -Xmx4g --add-modules jdk.incubator.vector --enable-native-access=ALL-UNNAMED \
		-cp "jvm/bench/rivals/build/lib/*" dev.tensormap.bench.RivalsBench "$(LARGE_TABLE)" "$(LARGE_TABLE)-small" "$(MANY_TENSORS)"
endif

bench-limits: dist $(PYTHON_ENV) ## Growth up to a million tensors, and refusals past each limit (Linux, GNU time)
	cd tests && "$(PYTHON)" -m bench.limits "$(CURDIR)/build/dist/tensormap" "$(BENCH_DATA)/limits"

ROUNDS ?= 5

bench-formats: $(PYTHON_ENV) ## Load 3 GB from each format, uncached, beside zTensor and its own library (Linux)
	cargo build --release --package tensormap --example load
	cd tests && "$(PYTHON)" -m bench.formats ../target/release/examples/load "$(BENCH_DATA)/formats" \
	  --rounds $(ROUNDS) --formats $(FORMATS)

bench-tenso: bench-jars $(PYTHON_ENV) $(TENSO_V2_ENV) ## Decode packets and receive them on loopback, beside Python's tenso
	java -Xms512m -Xmx2g -XX:+AlwaysPreTouch $(BENCH_JVM) dev.tensormap.bench.TensoBench "$(PYTHON)" tests/bench/tenso_rivals.py "$(TENSO_V2)"

bench-hub: bench-jars $(PYTHON_ENV) $(MANY_TENSORS_INDEX) ## Download and read by range from a server on loopback, beside huggingface_hub
	java $(BENCH_JVM) dev.tensormap.bench.HubBench "$(BENCH_DATA)/hub" "$(LARGE_TABLE)" "$(MANY_TENSORS)" "$(PYTHON)" tests/bench/hub_rival.py

# Decoding and multiplying

GGML_RIVAL := $(CURDIR)/build/bench/ggml-rival
$(call escape,$(GGML_RIVAL)): tests/bench/ggml_rival.c
	mkdir -p build/bench
	$(CC) -O2 -Wall -o "$@" $< -ldl

GGUF_BENCH = $(BENCH_JVM) dev.tensormap.bench.GgufBench \
	"$(GGML_RIVAL)" "$(LLAMA_CPP)/lib/libggml-base.$(if $(filter Darwin,$(shell uname)),dylib,so)" "$(GGUF_TABLES)"

bench-gguf: bench-jars $(call escape,$(GGML_RIVAL)) $(call escape,$(GGUF_TABLES)) $(LLAMA_CPP_ENV) ## Decode Q4_0, Q8_0, Q4_K and Q6_K beside ggml (writes 0.9 GB)
	java $(GGUF_BENCH)
	$(if $(MODERN_JAVA_HOME),"$(MODERN_JAVA_HOME)/bin/java" $(GGUF_BENCH))

# The allocator's settings have the libraries reuse their memory, as we do.
QUANTIZED_BENCH = $(BENCH_JVM) dev.tensormap.bench.QuantizedBench "$(QUANTIZED_WEIGHTS)" "$(MANY_WEIGHTS)" \
	env MALLOC_MMAP_MAX_=0 MALLOC_TRIM_THRESHOLD_=8000000000 PYTHONPATH="$(SCHEMES_SITE):$(CURDIR)/tests" "$(PYTHON)" -m bench.quantized serve

bench-quantized: bench-jars $(QUANTIZED_WEIGHTS_WRITTEN) $(call escape,$(MANY_WEIGHTS))/model.safetensors.index.json ## Dequantise a large weight of each scheme beside its own library (Linux)
	java -Xms1g -Xmx1g $(QUANTIZED_BENCH)
	$(if $(MODERN_JAVA_HOME),"$(MODERN_JAVA_HOME)/bin/java" -Xms1g -Xmx1g $(QUANTIZED_BENCH))

bench-products: bench-jars $(NATIVE_LLAMA_BUILT) $(call escape,$(GGUF_TABLES)) $(QUANTIZED_WEIGHTS_WRITTEN) ## dotRows beside ggml's mul_mat and PyTorch (Linux)
	mkdir -p build/bench
	$(CC) -O2 -Wall -o build/bench/ggml-matmul tests/bench/ggml_matmul.c $(NATIVE_LLAMA_FLAGS) -lggml -lggml-cpu -lggml-base
	java $(BENCH_JVM) dev.tensormap.bench.ProductsBench build/bench/ggml-matmul "$(LARGE_TABLE)" "$(GGUF_TABLES)" "$(QUANTIZED_WEIGHTS)" \
		"$(PYTHON)" tests/bench/torch_matmul.py

build/bench/llama-baseline: tests/bench/llama_baseline.c $(NATIVE_LLAMA_BUILT)
	mkdir -p build/bench
	$(CC) -O2 -Wall -Wno-deprecated-declarations -o $@ $< $(NATIVE_LLAMA_FLAGS) -lllama -lggml-base

bench-tokens: build/bench/llama-baseline $(SMOLLM_WRITTEN) ## The Llama example beside llama.cpp (Linux)
	$(BENCH_GRADLE) :examples:llama:installDist
	"$(PYTHON)" tests/bench/tokens.py "$(SMOLLM)" $(call example_command,llama) build/bench/llama-baseline

# Warming

SLOWFS := $(CURDIR)/build/bench/slowfs

bench-warm: bench-jars slowfs $(PYTHON_ENV) $(CATTENSORS_ENV) ## Cold starts beside FileChannel.map and cattensors (Linux; writes 3 GB)
	PYTHONPATH="$(CATTENSORS)" "$(PYTHON)" tests/bench/warming.py "$(BENCH_DATA)/warming" \
		--classpath "jvm/bench/build/lib/*" --slowfs "$(SLOWFS)"

bench-read-ahead: bench-jars slowfs $(PYTHON_ENV) ## A slow mount with no call of warm, beside FileChannel.map (Linux; writes 700 MB)
	cd tests && "$(PYTHON)" -m bench.read_ahead "$(BENCH_DATA)/read-ahead" \
		--classpath "$(CURDIR)/jvm/bench/build/lib/*" --slowfs "$(SLOWFS)"

bench-cold-model: bench-jars slowfs $(SMOLLM_WRITTEN) ## Warm SmolLM2 on a slow mount in a new JVM, beside FileChannel.map (Linux)
	cd tests && "$(PYTHON)" -m bench.cold_model "$(BENCH_DATA)/cold-model" --model "$(SMOLLM)/safetensors/model.safetensors" \
		--classpath "$(CURDIR)/jvm/bench/build/lib/*" --slowfs "$(SLOWFS)"

# Without libfuse this builds nothing, and the benchmark says what it skips.
slowfs:
	if pkg-config --exists 'fuse3 >= 3.12'; then \
		mkdir -p build/bench && $(CC) -O2 tests/fuse/slowfs.c $$(pkg-config --cflags --libs fuse3) -o "$(SLOWFS)"; \
	fi

# Writing

WRITE_ROUNDS ?= 5
WRITE_WORKLOADS ?= large,mixed,tiny

bench-write: bench-jars $(PYTHON_ENV) ## Write safetensors and .zt, and verify .zt, beside the Python libraries
	java -Xms2g -Xmx2g $(BENCH_JVM) dev.tensormap.bench.WriteBench \
		"$(BENCH_DATA)/write" $(WRITE_ROUNDS) $(WRITE_WORKLOADS) "$(PYTHON)" tests/bench/write_rivals.py

bench-quantize: bench-jars $(SMOLLM_WRITTEN) $(NATIVE_LLAMA_BUILT) ## The encoders and whole conversions, beside ggml and llama.cpp's tools (Linux)
	cargo build --release --package tensormap-cli
	java $(BENCH_JVM) dev.tensormap.bench.Table "$(LARGE_TABLE)"
	PYTHONPATH="$(NATIVE_LLAMA)/site" "$(PYTHON)" tests/bench/quantizing.py "$(or $(CARGO_TARGET_DIR),target)/release/tensormap" \
		--table "$(LARGE_TABLE)" --smollm "$(SMOLLM)" --sources "$(NATIVE_LLAMA_SOURCES)" --llama-cpp "$(LLAMA_CPP)" \
		--ggml "$(NATIVE_LLAMA)/build/bin/libggml-base.so"

.PHONY: bench bench-quantize bench-jars bench-rows bench-cached-row bench-split bench-digests bench-turns bench-open bench-start \
	bench-rivals bench-limits bench-formats bench-tenso bench-hub bench-gguf bench-quantized bench-products bench-tokens \
	bench-warm bench-read-ahead bench-cold-model slowfs bench-write
