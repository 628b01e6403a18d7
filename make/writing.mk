# Writing, converting and verifying, beside transformers, safetensors and ztensor.

WRITE_ROUNDS ?= 5
WRITE_WORKLOADS ?= large,mixed,tiny

TRANSFORMERS_V4 := $(TOOLS)/transformers-4
TRANSFORMERS_V4_ENV := $(call escape,$(TRANSFORMERS_V4))/installed-4.57.6

# PEFT, diffusers and sentence-transformers. They share torch and transformers with $(PYTHON).
MODEL_LIBRARIES := $(TOOLS)/model-libraries
MODEL_LIBRARIES_ENV := $(call escape,$(MODEL_LIBRARIES))/installed-$(firstword $(shell cksum tests/interop/requirements.txt))
OFFLINE := HF_HUB_OFFLINE=1 HF_HUB_DISABLE_TELEMETRY=1

# TENSORMAP_COMMAND=path checks a command that is built already.
INTEROP_COMMAND := $(or $(TENSORMAP_COMMAND),$(or $(CARGO_TARGET_DIR),target)/release/tensormap)

BENCHES += bench-write
INTEROPS += interop-write interop-folders

.PHONY: bench-write interop-write interop-folders fixtures-conversions

bench-write: bench-jars $(PYTHON_ENV) ## Write safetensors and .zt, and verify .zt, beside the Python libraries
	java -Xms2g -Xmx2g $(BENCH_JVM) dev.tensormap.bench.WriteBench \
		"$(BENCH_DATA)/write" $(WRITE_ROUNDS) $(WRITE_WORKLOADS) "$(PYTHON)" tests/bench/write_rivals.py

interop-write: $(PYTHON_ENV) $(TRANSFORMERS_V4_ENV) ## Load what we write with transformers 4 and 5, safetensors and ztensor
	$(if $(TENSORMAP_COMMAND),,cargo build --release --package tensormap-cli)
	"$(PYTHON)" tests/interop/writing.py "$(INTEROP_COMMAND)"
	"$(PYTHON)" tests/interop/from_pretrained.py "$(INTEROP_COMMAND)" 5.
	PYTHONPATH="$(TRANSFORMERS_V4)" "$(PYTHON)" tests/interop/from_pretrained.py "$(INTEROP_COMMAND)" 4.57.

interop-folders: $(PYTHON_ENV) $(MODEL_LIBRARIES_ENV) ## Load converted folders with transformers, PEFT, diffusers and sentence-transformers
	$(if $(TENSORMAP_COMMAND),,cargo build --release --package tensormap-cli)
	$(OFFLINE) PYTHONPATH="$(MODEL_LIBRARIES)" "$(PYTHON)" tests/interop/model_folders.py "$(INTEROP_COMMAND)"

fixtures-conversions: $(MODEL_LIBRARIES_ENV) $(SCHEMES_ENV) ## Regenerate tests/conversions
	cd tests && $(OFFLINE) PYTHONPATH="$(MODEL_LIBRARIES):$(SCHEMES_SITE)" "$(PYTHON)" -m generate.conversions conversions --seed $(SEED)

$(MODEL_LIBRARIES_ENV): | $(PYTHON_ENV)
	"$(PYTHON)" -m pip install --quiet --no-deps --upgrade --target "$(MODEL_LIBRARIES)" --requirement tests/interop/requirements.txt
	touch "$@"

# It needs older releases of two packages, and shares the rest, torch among them, with the current transformers.
$(TRANSFORMERS_V4_ENV): | $(PYTHON_ENV)
	"$(PYTHON)" -m pip install --quiet --no-deps --upgrade --target "$(TRANSFORMERS_V4)" \
		transformers==4.57.6 huggingface_hub==0.36.0 tokenizers==0.22.1
	"$(PYTHON)" -m pip install --quiet --upgrade --target "$(TRANSFORMERS_V4)" requests==2.34.2
	touch "$@"
