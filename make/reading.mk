# Opening checkpoints and gathering rows: the demo, the benchmarks and the checks at scale.

# The last release and its Llama example, built from the repository's history.
RELEASED_COMMIT := 8bbb1c8
RELEASED_JAR := $(TOOLS)/tensormap-$(RELEASED_COMMIT).jar
RELEASED_EXAMPLE := $(TOOLS)/llama-$(RELEASED_COMMIT)
$(call escape,$(RELEASED_JAR)):
	mkdir -p "$@.sources"
	git archive $(RELEASED_COMMIT) | tar -x -C "$@.sources"
	cd "$@.sources" && $(GRADLE) :tensormap:jar :examples:llama:installDist
	rm -rf "$(RELEASED_EXAMPLE)"
	cp -R "$@.sources/jvm/examples/llama/build/install/llama" "$(RELEASED_EXAMPLE)"
	cp "$@.sources"/jvm/core/build/libs/*.jar "$@"
	rm -rf "$@.sources"

SOAK_MINUTES ?= 10

BENCHES += bench-rows bench-cached-row bench-split bench-digests bench-turns bench-open bench-start bench-rivals

.PHONY: demo bench-rows bench-cached-row bench-split bench-digests bench-turns bench-open bench-start bench-rivals bench-limits soak

demo: ## Map a table of over 4 GB under a 64 MB heap (MODEL=folder samples a real checkpoint)
	$(GRADLE_BESIDE_CARGO) --quiet :demo:install
	@java -Xmx64m --enable-native-access=ALL-UNNAMED -cp "jvm/demo/build/lib/*" dev.tensormap.demo.DemoKt $(if $(MODEL),"$(MODEL)")

ROWS_BENCH = $(BENCH_JVM) dev.tensormap.bench.RowsBench "$(LARGE_TABLE)" "$(RELEASED_JAR)"

bench-rows: bench-jars $(call escape,$(RELEASED_JAR)) ## Rows of a 4.7 GB table, cached and not, beside a JDK loop and the last release
	java $(ROWS_BENCH) uncached unread cached
	$(if $(MODERN_JAVA_HOME),"$(MODERN_JAVA_HOME)/bin/java" $(ROWS_BENCH) unread cached)
	java $(BENCH_JVM) dev.tensormap.bench.DeflatedRowsBench "$(BENCH_DATA)/deflated"
	tests/bench/with-file-systems "$(BENCH_DATA)/file-systems" java $(BENCH_JVM) dev.tensormap.bench.FileSystemsBench

bench-cached-row: bench-jars $(if $(OTHER_JAR),,$(call escape,$(RELEASED_JAR))) ## Single cached rows, beside the last release or OTHER_JAR
	java $(BENCH_JVM) dev.tensormap.bench.CachedRowBench "$(BENCH_DATA)/cached-row" "$(or $(OTHER_JAR),$(RELEASED_JAR))"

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
