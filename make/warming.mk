# Cold starts from the local disk and from a slow FUSE mount. See docs/memory.md.

CATTENSORS := $(TOOLS)/cattensors
SLOWFS := $(CURDIR)/build/bench/slowfs

BENCHES += bench-warm bench-read-ahead

.PHONY: bench-warm bench-read-ahead slowfs

bench-warm: bench-jars slowfs $(PYTHON_ENV) $(call escape,$(CATTENSORS))/cattensors-0.2.0.dist-info ## Cold starts beside FileChannel.map and cattensors (Linux; writes 3 GB)
	PYTHONPATH="$(CATTENSORS)" "$(PYTHON)" tests/bench/warming.py "$(BENCH_DATA)/warming" \
		--classpath "jvm/bench/build/lib/*" --slowfs "$(SLOWFS)"

bench-read-ahead: bench-jars slowfs $(PYTHON_ENV) ## A slow mount with no call of warm, beside FileChannel.map (Linux; writes 700 MB)
	cd tests && "$(PYTHON)" -m bench.read_ahead "$(BENCH_DATA)/read-ahead" \
		--classpath "$(CURDIR)/jvm/bench/build/lib/*" --slowfs "$(SLOWFS)"

# Without libfuse this builds nothing, and the benchmark says what it skips.
slowfs:
	if pkg-config --exists 'fuse3 >= 3.12'; then \
		mkdir -p build/bench && $(CC) -O2 tests/fuse/slowfs.c $$(pkg-config --cflags --libs fuse3) -o "$(SLOWFS)"; \
	fi

$(call escape,$(CATTENSORS))/cattensors-0.2.0.dist-info: | $(PYTHON_ENV)
	"$(PYTHON)" -m pip install --quiet --no-deps --target "$(CATTENSORS)" cattensors==0.2.0
