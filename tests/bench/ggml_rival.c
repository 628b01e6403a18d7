// Times ggml's reference decoders on a mapped file, on one thread, for jvm/bench's GgufBench.
//
// Usage: ggml-rival LIBGGML_BASE FILE
// Each input line is "FUNCTION BYTE_OFFSET BYTES_PER_CALL CALLS". The answer is the seconds taken, and a hash of the
// last call's floats.

#include <dlfcn.h>
#include <err.h>
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

enum { ELEMENTS = 143360 };

static _Alignas(64) float floats[ELEMENTS];

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

// As java.util.Arrays.hashCode does it.
static int32_t hash_of_floats(void) {
    uint32_t hash = 1, bits;
    for (int i = 0; i < ELEMENTS; i++) {
        memcpy(&bits, &floats[i], sizeof bits);
        hash = 31 * hash + bits;
    }
    return (int32_t)hash;
}

int main(int argc, char **argv) {
    if (argc != 3) errx(2, "usage: ggml-rival LIBGGML_BASE FILE");
    void *library = dlopen(argv[1], RTLD_NOW);
    if (!library) errx(1, "%s", dlerror());
    int file = open(argv[2], O_RDONLY);
    if (file < 0) err(1, "%s", argv[2]);
    off_t size = lseek(file, 0, SEEK_END);
    const volatile char *data = mmap(NULL, size, PROT_READ, MAP_SHARED, file, 0);
    if (data == MAP_FAILED) err(1, "%s", argv[2]);
    // No page fault is timed.
    for (off_t offset = 0; offset < size; offset += 4096) (void)data[offset];

    char name[64];
    long long offset, bytes, calls;
    while (scanf("%63s %lld %lld %lld", name, &offset, &bytes, &calls) == 4) {
        void (*decode)(const volatile void *, float *, int64_t) = dlsym(library, name);
        if (!decode) errx(1, "%s", dlerror());
        double start = now();
        for (long long call = 0; call < calls; call++) decode(data + offset + call * bytes, floats, ELEMENTS);
        double seconds = now() - start;
        printf("%.9f %d\n", seconds, hash_of_floats());
        fflush(stdout);
    }
    return 0;
}
