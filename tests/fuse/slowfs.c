// A read-only FUSE mirror of a folder that stands in for a network mount: each read takes a fixed time, and many
// are served at once. The tests and benchmarks of warming, and the tests of failing storage, use it.
//
//     cc -O2 slowfs.c $(pkg-config --cflags --libs fuse3) -o slowfs
//     slowfs -o source=FOLDER[,OPTION...] MOUNTPOINT
//
// It runs until SIGTERM, and then unmounts.

#define FUSE_USE_VERSION 312
#define _GNU_SOURCE

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fuse.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <signal.h>
#include <unistd.h>

static struct settings {
    char *source;
    // A file that gets a line "OFFSET LENGTH" for each read.
    char *log;
    unsigned delay_ms;
    // How many reads the kernel may have waiting.
    unsigned parallel;
    // Reads that reach this offset fail with EIO. Zero is never.
    unsigned long fail_at;
    // A folder through which a test steers the mount while it runs. While it holds a file named "fail", reads fail with
    // EIO. While it holds one named "hold", reads wait, and create one named "held".
    char *control;
    // Bypasses the page cache, so that the kernel refuses shared mappings.
    int direct;
    // Drops a file's cached pages whenever it is opened, as libfuse does by default.
    int forgetful;
} settings = {.delay_ms = 5, .parallel = 128};

static const struct fuse_opt OPTIONS[] = {
    {"source=%s", offsetof(struct settings, source), 0},
    {"log=%s", offsetof(struct settings, log), 0},
    {"delay_ms=%u", offsetof(struct settings, delay_ms), 0},
    {"parallel=%u", offsetof(struct settings, parallel), 0},
    {"fail_at=%lu", offsetof(struct settings, fail_at), 0},
    {"control=%s", offsetof(struct settings, control), 0},
    {"direct", offsetof(struct settings, direct), 1},
    {"forgetful", offsetof(struct settings, forgetful), 1},
    FUSE_OPT_END,
};

static int source_folder, log_file = -1, control_folder = -1;

static int is_ordered(const char *name) {
    return control_folder >= 0 && faccessat(control_folder, name, F_OK, 0) == 0;
}

static void *slow_init(struct fuse_conn_info *connection, struct fuse_config *config) {
    connection->max_background = settings.parallel;
    connection->congestion_threshold = settings.parallel * 3 / 4;
    config->use_ino = 1;
    config->direct_io = settings.direct;
    config->kernel_cache = !settings.forgetful;
    return NULL;
}

static int slow_getattr(const char *path, struct stat *status, struct fuse_file_info *file) {
    (void)file;
    return fstatat(source_folder, path + 1, status, AT_EMPTY_PATH) < 0 ? -errno : 0;
}

static int slow_readdir(const char *path, void *buffer, fuse_fill_dir_t add, off_t offset, struct fuse_file_info *file,
                        enum fuse_readdir_flags flags) {
    (void)offset, (void)file, (void)flags;
    struct dirent **entries;
    int count = scandirat(source_folder, path[1] ? path + 1 : ".", &entries, NULL, NULL);
    if (count < 0) return -errno;
    for (int number = 0; number < count; number++) {
        add(buffer, entries[number]->d_name, NULL, 0, 0);
        free(entries[number]);
    }
    free(entries);
    return 0;
}

static int slow_open(const char *path, struct fuse_file_info *file) {
    int descriptor = openat(source_folder, path + 1, O_RDONLY);
    file->fh = descriptor;
    return descriptor < 0 ? -errno : 0;
}

static int slow_read(const char *path, char *buffer, size_t length, off_t offset, struct fuse_file_info *file) {
    (void)path;
    usleep(settings.delay_ms * 1000);
    if (is_ordered("hold")) close(openat(control_folder, "held", O_WRONLY | O_CREAT, 0644));
    while (is_ordered("hold")) usleep(1000);
    if (is_ordered("fail")) return -EIO;
    if (settings.fail_at && offset + length > settings.fail_at) return -EIO;
    ssize_t count = pread(file->fh, buffer, length, offset);
    if (count < 0) return -errno;
    if (log_file >= 0) dprintf(log_file, "%lld %zd\n", (long long)offset, count);
    return count;
}

static int slow_release(const char *path, struct fuse_file_info *file) {
    (void)path;
    return close(file->fh);
}

int main(int argc, char **argv) {
    static const struct fuse_operations operations = {
        .init = slow_init, .getattr = slow_getattr, .readdir = slow_readdir,
        .open = slow_open, .read = slow_read, .release = slow_release,
    };
    struct fuse_args arguments = FUSE_ARGS_INIT(argc, argv);
    if (fuse_opt_parse(&arguments, &settings, OPTIONS, NULL) < 0 || !settings.source) {
        fputs("usage: slowfs -o source=FOLDER[,OPTION...] MOUNTPOINT\n", stderr);
        return 2;
    }
    if ((source_folder = open(settings.source, O_PATH | O_DIRECTORY)) < 0) {
        perror(settings.source);
        return 1;
    }
    if (settings.log && (log_file = open(settings.log, O_WRONLY | O_CREAT | O_APPEND, 0644)) < 0) {
        perror(settings.log);
        return 1;
    }
    if (settings.control && (control_folder = open(settings.control, O_PATH | O_DIRECTORY)) < 0) {
        perror(settings.control);
        return 1;
    }
    // A test that is killed must not leave its mount behind.
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    fuse_opt_add_arg(&arguments, "-f");
    fuse_opt_add_arg(&arguments, "-oro,max_threads=256");
    return fuse_main(arguments.argc, arguments.argv, &operations, NULL);
}
