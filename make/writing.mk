# Writing, converting and verifying, beside transformers, safetensors and ztensor.

WRITE_ROUNDS ?= 5
WRITE_WORKLOADS ?= large,mixed,tiny

BENCHES += bench-write
INTEROPS += interop-write

.PHONY: bench-write interop-write

bench-write: bench-jars $(PYTHON_ENV) ## Write safetensors and .zt, and verify .zt, beside the Python libraries
	java -Xms2g -Xmx2g $(BENCH_JVM) dev.tensormap.bench.WriteBench \
		"$(BENCH_DATA)/write" $(WRITE_ROUNDS) $(WRITE_WORKLOADS) "$(PYTHON)" tests/bench/write_rivals.py

interop-write: $(PYTHON_ENV) ## Load what we write with transformers, safetensors and ztensor
	cargo build --release --package tensormap-cli
	"$(PYTHON)" tests/interop/writing.py "$(or $(CARGO_TARGET_DIR),target)/release/tensormap"
