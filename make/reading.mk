# Opening checkpoints and gathering rows: the demo, the benchmarks and the checks at scale.

SOAK_MINUTES ?= 10

BENCHES += bench-rows bench-cached-row bench-split bench-digests bench-turns bench-open bench-start bench-rivals

.PHONY: demo bench-rows bench-cached-row bench-split bench-digests bench-turns bench-open bench-start bench-rivals bench-limits soak

demo: ## Map a table of over 4 GB under a 64 MB heap (MODEL=folder samples a real checkpoint)
	$(GRADLE_BESIDE_CARGO) --quiet :demo:install
	@java -Xmx64m --enable-native-access=ALL-UNNAMED -cp "jvm/demo/build/lib/*" dev.tensormap.demo.DemoKt $(if $(MODEL),"$(MODEL)")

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
	$(GRADLE) :bench:rivals:install
	"$(MODERN_JAVA_HOME)/bin/java" -Xmx4g --add-modules jdk.incubator.vector --enable-native-access=ALL-UNNAMED \
		-cp "jvm/bench/rivals/build/lib/*" dev.tensormap.bench.RivalsBench "$(LARGE_TABLE)" "$(LARGE_TABLE)-small" "$(MANY_TENSORS)"
endif

bench-limits: dist $(PYTHON_ENV) ## Growth up to a million tensors, and refusals past each limit (Linux, GNU time)
	cd tests && "$(PYTHON)" -m bench.limits "$(CURDIR)/build/dist/tensormap" "$(BENCH_DATA)/limits"

# Without a fixed threshold, each of glibc's arenas keeps large freed buffers, which would hide a leak or pass for one.
soak: bench-jars ## Open, read and close for ten minutes, and fail on any leak (Linux)
	MALLOC_MMAP_THRESHOLD_=131072 java -Xms128m -Xmx128m -XX:+AlwaysPreTouch $(BENCH_JVM) dev.tensormap.bench.Soak $(SOAK_MINUTES) "$(LARGE_TABLE)-soak" tests/fixtures
