// Has llama.cpp do what the Llama example does, on every core, for tests/bench/tokens.py and tests/interop/smollm_gguf.py.
//
// Usage: llama-baseline GGUF RUNS TOKENS < PROMPT
// It continues the prompt greedily, and prints its speeds as the example does. For no tokens it prints the logits instead.

#include <err.h>
#include <llama.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { MAX_PROMPT = 2048 };

static void respond(struct llama_model *model, llama_token *prompt, int length, int count) {
    struct llama_context_params settings = llama_context_default_params();
    settings.n_ctx = length + count;
    settings.n_threads = settings.n_threads_batch = sysconf(_SC_NPROCESSORS_ONLN);
    struct llama_context *context = llama_init_from_model(model, settings);
    struct llama_sampler *sampler = llama_sampler_init_greedy();

    int64_t start = ggml_time_us();
    if (!context || llama_decode(context, llama_batch_get_one(prompt, length)) != 0) errx(1, "the prompt cannot be fed");
    if (count == 0) {
        const float *logits = llama_get_logits_ith(context, -1);
        for (int token = 0; token < llama_vocab_n_tokens(llama_model_get_vocab(model)); token++) printf("%.9g ", logits[token]);
    } else {
        llama_token token = llama_sampler_sample(sampler, context, -1);
        int64_t first = ggml_time_us();
        for (int made = 1; made < count; made++) {
            if (llama_decode(context, llama_batch_get_one(&token, 1)) != 0) errx(1, "decoding failed");
            token = llama_sampler_sample(sampler, context, -1);
        }
        fprintf(stderr, "prompt: %d at %.1f tokens a second; then %d at %.1f tokens a second\n", length,
                length * 1e6 / (first - start), count - 1, (count - 1) * 1e6 / (ggml_time_us() - first));
    }
    llama_sampler_free(sampler);
    llama_free(context);
}

int main(int argc, char **argv) {
    if (argc != 4) errx(2, "usage: llama-baseline GGUF RUNS TOKENS < PROMPT");
    llama_backend_init();
    struct llama_model *model = llama_model_load_from_file(argv[1], llama_model_default_params());
    if (!model) errx(1, "%s does not load", argv[1]);

    char text[MAX_PROMPT];
    llama_token prompt[MAX_PROMPT];
    int length = llama_tokenize(llama_model_get_vocab(model), text, fread(text, 1, sizeof text, stdin), prompt, MAX_PROMPT, true, true);
    if (length <= 0) errx(1, "the prompt is empty");
    for (int run = 0; run < atoi(argv[2]); run++) respond(model, prompt, length, atoi(argv[3]));
    return 0;
}
