# Every Kotlin, Java and Rust block in README.md and docs/ must be an excerpt of a source file that is compiled.

.PHONY: lint-samples

lint: lint-samples

lint-samples: $(LINTERS_ENV)
	"$(LINTERS)/python" scripts/check_samples.py
