# tensormap-hub, beside huggingface_hub. See docs/hub.md.

GRADLE_TESTS += :tensormap-hub:test :tensormap-hub:testVirtualThreads
BENCHES += bench-hub
INTEROPS += interop-hub

.PHONY: bench-hub interop-hub soak-virtual-threads

bench-hub: bench-jars $(PYTHON_ENV) $(MANY_TENSORS_INDEX) ## Download and read by range from a server on loopback, beside huggingface_hub
	java $(BENCH_JVM) dev.tensormap.bench.HubBench "$(BENCH_DATA)/hub" "$(LARGE_TABLE)" "$(MANY_TENSORS)" "$(PYTHON)" tests/bench/hub_rival.py

interop-hub: bench-jars $(PYTHON_ENV) ## Share a cache of real models with huggingface_hub
	"$(PYTHON)" tests/interop/hub_cache.py java $(BENCH_JVM) dev.tensormap.bench.HubPeer

soak-virtual-threads: ## Read remote, zip and local checkpoints on 1,000 virtual threads for a minute
	$(if $(MODERN_JAVA_HOME),,$(error MODERN_JAVA_HOME must name a JDK 22 or later))
	$(GRADLE) :tensormap-hub:testVirtualThreads -Ptensormap.test.threads=1000 -Ptensormap.test.seconds=60
