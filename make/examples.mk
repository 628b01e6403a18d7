# The programs under jvm/examples. See docs/examples.md.

example_command = jvm/examples/$(1)/build/install/$(1)/bin/$(1)

GRADLE_TESTS += :examples:llama:test
INTEROPS += interop-smollm

.PHONY: example test-examples test-handoff interop-smollm fixtures-examples

# The prompt goes by way of the environment, unexpanded, so that quotes, dollars and newlines arrive as typed.
unexport PROMPT
example: export EXAMPLE_PROMPT := $(or $(value PROMPT),The capital of France is)
example: ## Continue PROMPT="..." with SmolLM2 (optional: TOKENS=32, MODEL=folder)
	@$(GRADLE) --quiet :examples:llama:installDist >&2
	@printf %s "$$EXAMPLE_PROMPT" | $(call example_command,llama) --downloads "$(TOOLS)/models" \
		$(if $(MODEL),--model "$(MODEL)") $(if $(TOKENS),--tokens "$(TOKENS)")

test-examples: test-handoff ## Test the examples that need large third-party jars

test-handoff:
	$(GRADLE) :examples:handoff:test

interop-smollm: $(PYTHON_ENV) ## Compare SmolLM2's tensors and tokens with those of safetensors and transformers
	$(GRADLE) :examples:llama:installDist :examples:digests:installDist
	"$(PYTHON)" tests/interop/smollm.py $(call example_command,llama) $(call example_command,digests)

fixtures-examples: $(PYTHON_ENV) ## Regenerate the tiny models that the examples' tests run
	cd tests && "$(PYTHON)" -m generate.examples ../jvm/examples
