# The checks that `make test` leaves out: other libraries, fuzzing, soaking, packaging and other platforms.

# Other libraries and real models

interop: interop-folders interop-gguf interop-gguf-models interop-hub interop-onnx interop-quantized interop-smollm interop-smollm-gguf interop-tenso interop-write ## Check against other libraries and real models (installs Python packages)

# TENSORMAP_COMMAND=path checks a command that is built already.
INTEROP_COMMAND := $(or $(TENSORMAP_COMMAND),$(or $(CARGO_TARGET_DIR),target)/release/tensormap)

interop-write: $(PYTHON_ENV) $(TRANSFORMERS_V4_ENV) ## Load what we write with transformers 4 and 5, safetensors and ztensor
	$(if $(TENSORMAP_COMMAND),,cargo build --release --package tensormap-cli)
	"$(PYTHON)" tests/interop/writing.py "$(INTEROP_COMMAND)"
	"$(PYTHON)" tests/interop/from_pretrained.py "$(INTEROP_COMMAND)" 5.
	PYTHONPATH="$(TRANSFORMERS_V4)" "$(PYTHON)" tests/interop/from_pretrained.py "$(INTEROP_COMMAND)" 4.57.

interop-folders: $(PYTHON_ENV) $(MODEL_LIBRARIES_ENV) ## Load converted folders with transformers, PEFT, diffusers and sentence-transformers
	$(if $(TENSORMAP_COMMAND),,cargo build --release --package tensormap-cli)
	$(OFFLINE) PYTHONPATH="$(MODEL_LIBRARIES)" "$(PYTHON)" tests/interop/model_folders.py "$(INTEROP_COMMAND)"

LLAMA_CPP_CASES := $(CURDIR)/build/interop/llama.cpp

interop-gguf: $(PYTHON_ENV) $(LLAMA_CPP_ENV) ## Read what llama.cpp quantises, splits and merges as the gguf package does
	rm -rf "$(LLAMA_CPP_CASES)"
	cd tests && "$(PYTHON)" -m generate.llama_cpp "$(LLAMA_CPP_CASES)" --llama-cpp "$(LLAMA_CPP)"
	TENSORMAP_TEST_FIXTURES="$(LLAMA_CPP_CASES)" cargo test --package tensormap --test it contract::

interop-gguf-models: $(SMOLLM_WRITTEN) $(NATIVE_LLAMA_BUILT) ## Run the GGUF files that we write in llama.cpp, beside transformers, and convert them back
	$(if $(TENSORMAP_COMMAND),,cargo build --release --package tensormap-cli)
	mkdir -p build/interop
	$(CC) -O2 -Wall -Wno-deprecated-declarations -o build/interop/llama-logits tests/interop/llama_logits.c $(NATIVE_LLAMA_FLAGS) -lllama
	PYTHONPATH="tests:$(NATIVE_LLAMA)/site" "$(PYTHON)" -m interop.gguf_models "$(INTEROP_COMMAND)" build/interop/llama-logits "$(SMOLLM)"

interop-hub: bench-jars $(PYTHON_ENV) ## Share a cache of real models with huggingface_hub
	"$(PYTHON)" tests/interop/hub_cache.py java $(BENCH_JVM) dev.tensormap.bench.HubPeer

ONNX_CASES := $(CURDIR)/build/interop/onnx

interop-onnx: $(PYTHON_ENV) ## Read Xenova/all-MiniLM-L6-v2's two ONNX files as the onnx package does
	rm -rf "$(ONNX_CASES)"
	cd tests && "$(PYTHON)" -m generate.onnx_models "$(ONNX_CASES)"
	TENSORMAP_TEST_FIXTURES="$(ONNX_CASES)" cargo test --package tensormap --test it contract::

OTHER_SEED ?= 2
OTHER_CASES := $(CURDIR)/build/interop/quantized

interop-quantized: $(SCHEMES_ENV) ## Dequantise checkpoints from another seed as their own libraries do (Linux)
	rm -rf "$(OTHER_CASES)"
	$(WITH_SCHEMES) -m generate.quantized "$(OTHER_CASES)" --seed $(OTHER_SEED)
	TENSORMAP_TEST_QUANTIZED="$(OTHER_CASES)" cargo test --package tensormap --test it quantized::cases::every_case

interop-smollm: $(PYTHON_ENV) ## Compare SmolLM2's tensors and tokens with those of safetensors and transformers
	$(GRADLE) :examples:llama:installDist :examples:digests:installDist
	"$(PYTHON)" tests/interop/smollm.py $(call example_command,llama) $(call example_command,digests)

interop-smollm-gguf: build/bench/llama-baseline $(SMOLLM_WRITTEN) ## Compare the example's logits on SmolLM2 in GGUF with those of transformers
	$(GRADLE) :examples:llama:installDist
	"$(PYTHON)" tests/interop/smollm_gguf.py "$(SMOLLM)" $(call example_command,llama) build/bench/llama-baseline

TENSO_EXCHANGE = "$(PYTHON)" tests/interop/tenso_exchange.py java $(BENCH_JVM) dev.tensormap.bench.TensoPeer

interop-tenso: bench-jars $(PYTHON_ENV) $(TENSO_V2_ENV) ## Exchange tensors between Kotlin and Python's tenso over loopback
	$(TENSO_EXCHANGE)
	PYTHONPATH="$(TENSO_V2)" $(TENSO_EXCHANGE)

# Fuzzing and soaking. See CONTRIBUTING.md.

FUZZ_TARGETS ?= $(basename $(notdir $(wildcard rust/fuzz/fuzz_targets/*.rs)))
FUZZ_SECONDS ?= 300
# The parsers forbid unsafe code. FUZZ_SANITIZER=address, with a nightly toolchain, watches the rest too.
FUZZ_SANITIZER ?= none

fuzz: $(call escape,$(CARGO_FUZZ)) ## Fuzz each parser for five minutes (FUZZ_TARGETS="gguf onnx" for some)
	cp Cargo.lock rust/fuzz/
	for target in $(FUZZ_TARGETS); do \
	  case $$target in \
	    index) seeds="tests/fixtures/safetensors tests/fixtures/field";; \
	    tokenizer) seeds=tests/gguf;; \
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

SOAK_MINUTES ?= 10

# Without a fixed threshold, each of glibc's arenas keeps large freed buffers, which would hide a leak or pass for one.
soak: bench-jars ## Open, read and close for ten minutes, and fail on any leak (Linux)
	MALLOC_MMAP_THRESHOLD_=131072 java -Xms128m -Xmx128m -XX:+AlwaysPreTouch $(BENCH_JVM) dev.tensormap.bench.Soak $(SOAK_MINUTES) "$(LARGE_TABLE)-soak" tests/fixtures

soak-virtual-threads: ## Read remote, zip and local checkpoints on 1,000 virtual threads for a minute
	$(if $(MODERN_JAVA_HOME),,$(error MODERN_JAVA_HOME must name a JDK 22 or later))
	$(GRADLE) :tensormap-hub:testVirtualThreads -Ptensormap.test.threads=1000 -Ptensormap.test.seconds=60

# Each way of installing in docs/installing.md

check-packaging: check-consumers check-clone ## Check every way of installing

check-consumers: publish $(call escape,$(JDK_21))/release ## Build Kotlin and Java projects against build/repository (needs Maven)
	tests/consumers/check kotlin-gradle
	tests/consumers/check java-maven
	tests/consumers/check shaded
	tests/consumers/check spring-boot
	tests/consumers/check jlink
	$(if $(MODERN_JAVA_HOME),tests/consumers/check java-ffm)
	$(if $(MODERN_JAVA_HOME),tests/consumers/check java-ffm-21 "$(JDK_21)")

check-clone: ## Use a fresh clone of HEAD through includeBuild and cargo install
	tests/consumers/check include-build
	tests/consumers/check cargo-install

# What `make dist-all` has built, under emulation. Needs Debian or Ubuntu with wine and qemu-user. See docs/platforms.md.

check-platforms: check-workflows check-targets check-jar check-glibc test-jdk21 test-musl test-windows test-arm64 ## Run every check for other platforms

check-workflows: $(call escape,$(ACTIONLINT)) ## Check the GitHub Actions workflow
	"$(ACTIONLINT)" .github/workflows/*.yml

# zstd's C code needs each system's own compiler and headers. Saying what to link skips its build script.
WITHOUT_C := $(patsubst %,--config 'target.%.zstd.rustc-link-lib=[]',$(CHECKED_TARGETS))

check-targets: $(CROSS_ENV) ## Lint the Rust code and its tests for macOS and Windows
	$(WITH_CROSS) cargo clippy --locked --workspace --all-targets $(WITHOUT_C) $(addprefix --target ,$(CHECKED_TARGETS)) -- -D warnings

check-jar: dist-all ## Check each library's exports, imports and paths, and for macOS its version, name and signature
	"$(ZIG)/bin/python" scripts/platforms/check_jar.py build/dist rust/jni/src "$(CURDIR)" "$(TOOLS)" "$$HOME/."

sysroot = $(CROSS)/$(1)-conda-linux-gnu/sysroot

check-glibc: cross-libraries ## Have glibc 2.28's own loader bind every symbol of both libraries
	scripts/platforms/check-binding "$(call sysroot,x86_64)" $(call library,linux-x86_64-glibc)
	scripts/platforms/check-binding "$(call sysroot,aarch64)" $(call library,linux-aarch64-glibc) qemu-aarch64

test-jdk21: $(call escape,$(JDK_21))/release ## Run tensormap-ffm's tests on JDK 21
	$(GRADLE) -Ptensormap.jdk21="$(JDK_21)" :tensormap-ffm:test21

test-kits: dist-jars
	$(PREBUILT_GRADLE) :tensormap:testKit :tensormap-hub:testKit :demo:jar

test-windows: test-windows-rust test-windows-jvm ## Run the Rust tests, the JUnit suite and the demo under Wine

test-windows-rust: $(CROSS_ENV) $(call escape,$(WINE_SHIM))
	$(WITH_WINE) TENSORMAP_TEST_EMULATED=1 CARGO_TARGET_X86_64_PC_WINDOWS_GNU_RUNNER=wine scripts/with-totals \
		$(call cross_cargo,test,dist) --no-fail-fast --tests --package tensormap --package tensormap-cli $(call target_flag,windows-x86_64)

test-windows-jvm: test-kits $(call escape,$(WINDOWS_JAVA)) $(call escape,$(WINE_SHIM))
	$(WITH_WINE) scripts/platforms/junit ";" "Z:$(CURDIR)" wine "$(WINDOWS_JAVA)"
	$(WITH_WINE) wine "$(WINDOWS_JAVA)" -Xmx64m -cp "build/dist/*;jvm/demo/build/libs/*" dev.tensormap.demo.DemoKt

test-arm64: test-kits $(call escape,$(ARM64_BIN))/java.arm64 ## Run the JUnit suite on an arm64 JDK under qemu-user
	scripts/platforms/junit : "$(CURDIR)" "$(ARM64_BIN)/java"

emulator.x86_64 := env
emulator.aarch64 := qemu-aarch64
musl_root.x86_64 := $(MUSL_ROOT)
musl_root.aarch64 := $(ARM64_ROOT)

test-musl: test-musl-x86_64 test-musl-aarch64 ## Load both musl libraries under musl's loader, and run the core's Rust tests on musl

# Zig links musl into programs, so only the library needs the loader.
test-musl-%: dist-all $(call escape,$(MUSL_ROOT))/unpacked $(call escape,$(ARM64_BIN))/java.arm64
	mkdir -p build/musl
	find "$(musl_root.$*)" -name libc.so -path '*musl*' -exec cp {} build/musl/$*.so ';'
	"$(ZIG)/bin/python" -m ziglang cc -target $*-linux-musl -dynamic scripts/platforms/load_library.c -o build/musl/load-$*
	$(emulator.$*) build/musl/$*.so build/musl/load-$* $(call library,linux-$*-musl)
	$(emulator.$*) build/dist/linux-$*-musl/tensormap verify tests/fixtures/safetensors/llama-sharded
	$(if $(filter aarch64,$*),TENSORMAP_TEST_EMULATED=1) scripts/with-totals $(call cross_cargo,test,dist) --no-fail-fast --tests --package tensormap \
		$(call target_flag,linux-$*-musl) --config 'target.$(triple.linux-$*-musl).runner="$(emulator.$*)"'

.PHONY: interop interop-gguf-models interop-write interop-folders interop-gguf interop-hub interop-onnx interop-quantized interop-smollm \
	interop-smollm-gguf interop-tenso fuzz soak soak-virtual-threads check-packaging check-consumers check-clone \
	check-platforms check-workflows check-targets check-jar check-glibc test-jdk21 test-kits test-windows test-windows-rust \
	test-windows-jvm test-arm64 test-musl
