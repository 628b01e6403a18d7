// Times ggml's mul_mat, for jvm/bench's ProductsBench.
//
// Usage: ggml-matmul FILE DTYPE BYTE_OFFSET ROWS COLUMNS VECTORS THREADS
// A line of input is "m" for the weights as they are mapped, or "r" for a copy that ggml has repacked. The answer is the
// seconds that one multiplication took and its first results, or "Infinity" if ggml does not repack this dtype.

#include <err.h>
#include <fcntl.h>
#include <ggml-alloc.h>
#include <ggml-backend.h>
#include <ggml-cpu.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>
#include <sys/mman.h>
#include <unistd.h>

enum { SHOWN_RESULTS = 64 };

static enum ggml_type type_named(const char *name) {
    for (enum ggml_type type = 0; type < GGML_TYPE_COUNT; type++) {
        if (ggml_type_name(type) && strcasecmp(ggml_type_name(type), name) == 0) return type;
    }
    errx(2, "ggml has no type %s", name);
}

static struct ggml_context *new_context(void) {
    return ggml_init((struct ggml_init_params){.mem_size = 1 << 22, .no_alloc = true});
}

// A copy of the mapped weights in the first of the CPU's special buffers that repacks them, if any does.
static struct ggml_tensor *repacked(ggml_backend_t cpu, const struct ggml_tensor *mapped) {
    ggml_backend_dev_t device = ggml_backend_get_device(cpu);
    ggml_backend_dev_get_extra_bufts_t special_buffers =
        ggml_backend_reg_get_proc_address(ggml_backend_dev_backend_reg(device), "ggml_backend_dev_get_extra_bufts");
    for (ggml_backend_buffer_type_t *type = special_buffers(device); *type; type++) {
        struct ggml_context *context = new_context();
        struct ggml_tensor *copy = ggml_dup_tensor(context, mapped);
        ggml_backend_buffer_t buffer = ggml_backend_alloc_ctx_tensors_from_buft(context, *type);
        if (copy->extra) {
            ggml_backend_tensor_set(copy, mapped->data, 0, ggml_nbytes(copy));
            return copy;
        }
        ggml_backend_buffer_free(buffer);
    }
    return NULL;
}

static struct ggml_cgraph *multiplication(ggml_backend_t cpu, struct ggml_tensor *weights, long vectors) {
    if (!weights) return NULL;
    struct ggml_context *context = new_context();
    struct ggml_tensor *x = ggml_new_tensor_2d(context, GGML_TYPE_F32, weights->ne[0], vectors);
    struct ggml_cgraph *graph = ggml_new_graph(context);
    ggml_build_forward_expand(graph, ggml_mul_mat(context, weights, x));
    ggml_backend_alloc_ctx_tensors(context, cpu);
    for (long i = 0; i < ggml_nelements(x); i++) ((float *)x->data)[i] = (i * 7919 % 2001 - 1000) / 997.0f;
    return graph;
}

static void log_nothing(enum ggml_log_level level, const char *text, void *state) {}

int main(int argc, char **argv) {
    if (argc != 8) errx(2, "usage: ggml-matmul FILE DTYPE BYTE_OFFSET ROWS COLUMNS VECTORS THREADS");
    int file = open(argv[1], O_RDONLY);
    if (file < 0) err(1, "%s", argv[1]);
    size_t size = lseek(file, 0, SEEK_END);
    char *data = mmap(NULL, size, PROT_READ, MAP_SHARED, file, 0);
    if (data == MAP_FAILED) err(1, "%s", argv[1]);
    ggml_log_set(log_nothing, NULL);
    ggml_backend_t cpu = ggml_backend_cpu_init();
    ggml_backend_cpu_set_n_threads(cpu, atoi(argv[7]));

    struct ggml_tensor *mapped = ggml_new_tensor_2d(new_context(), type_named(argv[2]), atol(argv[5]), atol(argv[4]));
    ggml_backend_tensor_alloc(ggml_backend_cpu_buffer_from_ptr(data, size), mapped, data + atoll(argv[3]));
    struct ggml_cgraph *of_mapped = multiplication(cpu, mapped, atol(argv[6]));
    struct ggml_cgraph *of_repacked = multiplication(cpu, repacked(cpu, mapped), atol(argv[6]));

    char request[8];
    while (fgets(request, sizeof request, stdin)) {
        struct ggml_cgraph *graph = request[0] == 'r' ? of_repacked : of_mapped;
        if (graph) {
            int64_t start = ggml_time_us();
            if (ggml_backend_graph_compute(cpu, graph) != GGML_STATUS_SUCCESS) errx(1, "mul_mat failed");
            printf("%.6f", (ggml_time_us() - start) / 1e6);
            const float *results = ggml_graph_node(graph, -1)->data;
            for (int row = 0; row < SHOWN_RESULTS; row++) printf(" %.9g", results[row]);
            printf("\n");
        } else {
            printf("Infinity\n");
        }
        fflush(stdout);
    }
    return 0;
}
