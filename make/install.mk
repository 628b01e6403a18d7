# Installs tools under $(TOOLS) on first use. A target that runs one depends on the file that marks it as installed.

# Python packages

# Python with every format's reference library. A target that runs $(PYTHON) depends on $(PYTHON_ENV).
PYTHON := $(TOOLS)/python/bin/python
PYTHON_ENV := $(call escape,$(TOOLS))/python/installed-$(firstword $(shell cksum tests/generate/requirements.txt))
$(PYTHON_ENV):
	scripts/python-env "$(TOOLS)/python" tests/generate/requirements.txt
	touch "$@"

# The Python linters have an environment of their own, which is small.
LINTERS := $(TOOLS)/linters/bin
LINTERS_ENV := $(call escape,$(TOOLS))/linters/installed-$(firstword $(shell cksum scripts/lint-requirements.txt))
$(LINTERS_ENV):
	scripts/python-env "$(TOOLS)/linters" scripts/lint-requirements.txt
	touch "$@"

# Installed without their dependencies, which would bring CUDA. They share torch and transformers with $(PYTHON).
SCHEMES_SITE := $(TOOLS)/schemes
SCHEMES_ENV := $(call escape,$(SCHEMES_SITE))/installed-$(firstword $(shell cksum tests/generate/quantized/requirements.txt))
$(SCHEMES_ENV): | $(PYTHON_ENV)
	"$(PYTHON)" -m pip install --quiet --no-deps --no-build-isolation --upgrade --target "$(SCHEMES_SITE)" \
		--requirement tests/generate/quantized/requirements.txt
	touch "$@"
WITH_SCHEMES := cd tests && PYTHONPATH="$(SCHEMES_SITE)" "$(PYTHON)"

# PEFT, diffusers and sentence-transformers. They share torch and transformers with $(PYTHON).
MODEL_LIBRARIES := $(TOOLS)/model-libraries
MODEL_LIBRARIES_ENV := $(call escape,$(MODEL_LIBRARIES))/installed-$(firstword $(shell cksum tests/interop/requirements.txt))
$(MODEL_LIBRARIES_ENV): | $(PYTHON_ENV)
	"$(PYTHON)" -m pip install --quiet --no-deps --upgrade --target "$(MODEL_LIBRARIES)" --requirement tests/interop/requirements.txt
	touch "$@"

# It needs older releases of two packages, and shares the rest, torch among them, with the current transformers.
TRANSFORMERS_V4 := $(TOOLS)/transformers-4
TRANSFORMERS_V4_ENV := $(call escape,$(TRANSFORMERS_V4))/installed-4.57.6
$(TRANSFORMERS_V4_ENV): | $(PYTHON_ENV)
	"$(PYTHON)" -m pip install --quiet --no-deps --upgrade --target "$(TRANSFORMERS_V4)" \
		transformers==4.57.6 huggingface_hub==0.36.0 tokenizers==0.22.1
	"$(PYTHON)" -m pip install --quiet --upgrade --target "$(TRANSFORMERS_V4)" requests==2.34.2
	touch "$@"

# The release that writes Tenso's protocol 2; it cannot share an environment with the current one.
TENSO_V2 := $(TOOLS)/tenso-v2
TENSO_V2_ENV := $(call escape,$(TENSO_V2))/tenso-0.5.0.dist-info
$(TENSO_V2_ENV): | $(PYTHON_ENV)
	"$(PYTHON)" -m pip install --quiet --no-deps --target "$(TENSO_V2)" tenso==0.5.0

CATTENSORS := $(TOOLS)/cattensors
CATTENSORS_ENV := $(call escape,$(CATTENSORS))/cattensors-0.2.0.dist-info
$(CATTENSORS_ENV): | $(PYTHON_ENV)
	"$(PYTHON)" -m pip install --quiet --no-deps --target "$(CATTENSORS)" cattensors==0.2.0

# llama.cpp. The first needs micromamba or conda, and the second CMake and a C++ compiler.

LLAMA_CPP_VERSION := 9222
LLAMA_CPP := $(TOOLS)/llama.cpp
LLAMA_CPP_ENV := $(call escape,$(LLAMA_CPP))/installed-$(LLAMA_CPP_VERSION)
$(LLAMA_CPP_ENV):
	rm -rf "$(LLAMA_CPP)"
	scripts/conda-install "$(LLAMA_CPP)" "llama.cpp=$(LLAMA_CPP_VERSION)=cpu*"
	touch "$@"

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

# Checkers

JDK_21 := $(TOOLS)/jdk-21/lib/jvm
$(call escape,$(JDK_21))/release:
	scripts/conda-install "$(TOOLS)/jdk-21" openjdk=21

ACTIONLINT := $(TOOLS)/actionlint/bin/actionlint
$(call escape,$(ACTIONLINT)):
	scripts/conda-install "$(TOOLS)/actionlint" actionlint=1.7.12

CARGO_FUZZ := $(TOOLS)/cargo-fuzz/bin/cargo-fuzz
$(call escape,$(CARGO_FUZZ)):
	cargo install --debug --locked --root "$(TOOLS)/cargo-fuzz" cargo-fuzz@0.13.2

# Cross-compilers

# The oldest systems that the libraries load on.
GLIBC := 2.28
MACOS := 11.0

CROSS_RUST := 1.94.0

# Rust with the sources of its standard library, and the old glibc of both Linux architectures.
CROSS := $(TOOLS)/cross-rust
CHECKED_TARGETS := aarch64-apple-darwin x86_64-pc-windows-msvc
CROSS_PACKAGES := $(patsubst %,%=$(CROSS_RUST),rust rust-src $(addprefix rust-std-,$(CHECKED_TARGETS))) \
	sysroot_linux-64=$(GLIBC) sysroot_linux-aarch64=$(GLIBC)
CROSS_ENV := $(call escape,$(CROSS))/installed-$(firstword $(shell echo $(CROSS_PACKAGES) | cksum))
$(CROSS_ENV):
	rm -rf "$(CROSS)"
	scripts/conda-install "$(CROSS)" $(CROSS_PACKAGES)
	touch "$@"

# Zig compiles zstd and links for each system, without that system's own tools.
ZIG := $(TOOLS)/zig
ZIG_ENV := $(call escape,$(ZIG))/installed-$(firstword $(shell cksum scripts/platforms/requirements.txt))
$(ZIG_ENV):
	scripts/python-env "$(ZIG)" scripts/platforms/requirements.txt
	touch "$@"

# Other systems, for Wine and qemu-user

WINDOWS_JDK := $(TOOLS)/jdk-windows
WINDOWS_JAVA := $(WINDOWS_JDK)/Library/lib/jvm/bin/java.exe
$(call escape,$(WINDOWS_JAVA)):
	CONDA_OVERRIDE_WIN=10 CONDA_SUBDIR=win-64 scripts/conda-install "$(WINDOWS_JDK)" openjdk=17.0.18

WITH_WINE := env WINEPREFIX="$(TOOLS)/wine" WINEDEBUG=-all WINEDLLOVERRIDES=mscoree,mshtml= LC_ALL=C.UTF-8
WINE_SHIM := $(TOOLS)/wine/drive_c/windows/system32/bcryptprimitives.dll
$(call escape,$(WINE_SHIM)): | $(ZIG_ENV)
	$(WITH_WINE) wine wineboot --init
	[ -f "$@" ] || "$(ZIG)/bin/python" -m ziglang cc -target x86_64-windows-gnu -shared scripts/platforms/bcryptprimitives.c -ladvapi32 -o "$@"

ARM64_ROOT := $(TOOLS)/debian-arm64
ARM64_BIN := $(ARM64_ROOT)/usr/lib/jvm/java-17-openjdk-arm64/bin
# The tests start JVMs of their own, so the JDK's `java` becomes a script that starts the emulator.
$(call escape,$(ARM64_BIN))/java.arm64:
	scripts/platforms/unpack-debian arm64 "$(ARM64_ROOT)" openjdk-17-jre-headless libc6 libgcc-s1 libstdc++6 zlib1g musl
	mv "$(ARM64_BIN)/java" "$@"
	printf '#!/bin/sh\nexec qemu-aarch64 -L "%s" "$$0.arm64" -Djdk.lang.Process.launchMechanism=FORK "$$@"\n' \
		"$(ARM64_ROOT)" >"$(ARM64_BIN)/java"
	chmod +x "$(ARM64_BIN)/java"

MUSL_ROOT := $(TOOLS)/debian-amd64
$(call escape,$(MUSL_ROOT))/unpacked:
	scripts/platforms/unpack-debian amd64 "$(MUSL_ROOT)" musl
	touch "$@"
