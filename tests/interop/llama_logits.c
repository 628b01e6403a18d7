// Has llama.cpp tokenise its standard input and run a model on it, for tests/interop/gguf_models.py.
//
// Usage: llama-logits GGUF
// It writes the number of tokens and their ids as int32, and then the logits after each token as float32.

#include <err.h>
#include <llama.h>
#include <stdio.h>

enum { MAX_TOKENS = 512 };

int main(int argc, char **argv) {
    if (argc != 2) errx(2, "usage: llama-logits GGUF");
    llama_backend_init();
    struct llama_model *model = llama_model_load_from_file(argv[1], llama_model_default_params());
    if (!model) errx(1, "%s does not load", argv[1]);
    struct llama_context_params settings = llama_context_default_params();
    settings.n_ctx = settings.n_batch = settings.n_ubatch = MAX_TOKENS;
    settings.n_threads = settings.n_threads_batch = 1;
    settings.type_k = settings.type_v = GGML_TYPE_F32;
    settings.flash_attn_type = LLAMA_FLASH_ATTN_TYPE_DISABLED;
    struct llama_context *context = llama_init_from_model(model, settings);

    static char text[1 << 16];
    int length = fread(text, 1, sizeof text, stdin);
    const struct llama_vocab *vocabulary = llama_model_get_vocab(model);
    struct llama_batch batch = llama_batch_init(MAX_TOKENS, 0, 1);
    batch.n_tokens = llama_tokenize(vocabulary, text, length, batch.token, MAX_TOKENS, true, true);
    if (!context || batch.n_tokens <= 0) errx(1, "the text cannot be fed");
    for (int i = 0; i < batch.n_tokens; i++) {
        batch.pos[i] = i;
        batch.n_seq_id[i] = 1;
        batch.seq_id[i][0] = 0;
        batch.logits[i] = true;
    }
    if (llama_decode(context, batch) != 0) errx(1, "decoding failed");
    fwrite(&batch.n_tokens, sizeof batch.n_tokens, 1, stdout);
    fwrite(batch.token, sizeof *batch.token, batch.n_tokens, stdout);
    fwrite(llama_get_logits(context), sizeof(float) * llama_vocab_n_tokens(vocabulary), batch.n_tokens, stdout);
    return 0;
}
