/*
 * shuffler SEED [STEPS]: changes files of all sizes at random, below the current directory, and
 * prints digests of all that it reads back. Any two kernels must print the same.
 *
 * Two processes and two threads each work on files of their own, so their results do not depend on
 * their order. They meet in the kernel, where one's writes push the others' bytes out of memory.
 */
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/compiler.h"

#define WORKERS 4
#define NAMES   16
#define VIEWS   3

#define BUFFER_BYTES MIB

struct view {
    int fd;
    char *bytes;
    size_t len;
};

static unsigned seed, steps = 500;
static uint64_t *digests;

static __thread uint64_t state, digest, *buffer;
static __thread int directory;
static __thread struct view views[VIEWS]; /* shared mappings that last */

static void must(bool worked, const char *what)
{
    if (!worked)
        err(1, "%s", what);
}

static uint64_t pick(uint64_t limit)
{
    state = state * 6364136223846793005 + 1442695040888963407;
    return (state >> 24) % MAX(limit, 1);
}

/* Small values are as likely as large ones, and many lie on a boundary. */
static size_t pick_size(size_t limit)
{
    size_t size = pick(limit >> pick(4) * 3);

    return pick(3) ? size : align_down(size, pick(2) ? PAGE_BYTES : 64 * KIB);
}

static void note(uint64_t word)
{
    digest = (digest ^ word) * 0x9e3779b97f4a7c15 + (digest >> 29);
}

static void note_buffer(ssize_t len)
{
    must(len >= 0, "read");
    memset((char *)buffer + len, 0, -(size_t)len % 8);
    for (ssize_t i = 0; i * 8 < len; i++)
        note(buffer[i]);
    note(len);
}

/* No two words are alike, so that bytes in the wrong place show. */
static void *fresh_bytes(size_t len)
{
    pick(1);
    for (size_t i = 0; i * 8 < len; i++)
        buffer[i] = state + i;
    return buffer;
}

static int open_name(const char *name, int flags)
{
    int fd = openat(directory, name, flags | O_CREAT, 0600);

    must(fd >= 0, "open");
    return fd;
}

static size_t size_of(int fd)
{
    struct stat st;

    must(!fstat(fd, &st), "fstat");
    return st.st_size;
}

/* Many small calls by a file's only holder are what leases and the journal answer. */
static void stream(const char *name, size_t len, off_t at)
{
    int mode = (int[]){O_RDONLY, O_RDONLY, O_WRONLY, O_WRONLY, O_RDWR}[pick(5)];
    int fd = open_name(name, mode | (mode && !pick(8) ? O_APPEND : 0));
    size_t piece = pick(4) ? pick_size(16 * KIB) ?: 100 : 64 * KIB;

    lseek(fd, 0, SEEK_END);
    if (mode == O_RDONLY || pick(2))
        lseek(fd, at, SEEK_SET);
    for (size_t i = 0; i < MIN(2 * len / piece + 1, 200); i++) {
        if (mode == O_RDONLY || (mode == O_RDWR && pick(2)))
            note_buffer(read(fd, buffer, piece));
        else
            must(write(fd, fresh_bytes(piece), piece) == (ssize_t)piece, "write");
    }
    note(size_of(fd));
    close(fd);
}

static void load_and_store(const struct view *view, size_t len, size_t at)
{
    size_t end = MIN(size_of(view->fd), view->len);

    if (!end)
        return;
    at %= end;
    len = MIN(len, end - at);
    memcpy(buffer, view->bytes + at, len);
    note_buffer((ssize_t)len);
    memcpy(view->bytes + at, fresh_bytes(len / 2), len / 2);
}

static struct view map(const char *name, int type)
{
    struct view view = {.fd = open_name(name, O_RDWR)};

    view.len = size_of(view.fd) + pick_size(8 * MIB) + 1;
    view.bytes = mmap(NULL, view.len, PROT_READ | PROT_WRITE, type, view.fd, 0);
    must(view.bytes != MAP_FAILED, "mmap");
    return view;
}

static void unmap(struct view *view)
{
    if (view->bytes)
        must(!munmap(TAKE(view->bytes), view->len) && !close(view->fd), "munmap");
}

/* The child's stores reach the file, though its parent has let go of it. */
static void hand_to_child(struct view *view, size_t len, size_t at)
{
    int status;
    pid_t child = fork();

    if (child == 0) {
        load_and_store(view, len, at);
        _exit(0);
    }
    unmap(view);
    must(waitpid(child, &status, 0) == child && status == 0, "child");
}

static void use_mapping(const char *name, size_t len, size_t at)
{
    struct view *view = &views[pick(VIEWS)];
    uint64_t choice = pick(10);

    if (choice < 2) {
        struct view brief = map(name, choice ? MAP_SHARED : MAP_PRIVATE);

        load_and_store(&brief, len, at);
        unmap(&brief);
    } else if (choice < 3 || !view->bytes) {
        unmap(view);
        *view = map(name, MAP_SHARED);
    } else if (choice < 4) {
        hand_to_child(view, len, at);
    } else {
        load_and_store(view, len, at);
    }
}

static void change_bytes(const char *name, size_t len, off_t at)
{
    static const int modes[] = {0, FALLOC_FL_KEEP_SIZE, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
                                FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE};
    int fd = open_name(name, O_RDWR);
    uint64_t choice = pick(16);

    if (choice < ARRAY_SIZE(modes))
        must(!fallocate(fd, modes[choice], at, (off_t)len), "fallocate");
    else if (choice < 6)
        must(!ftruncate(fd, pick(4) ? at : 0), "ftruncate");
    else
        must(pwrite(fd, fresh_bytes(len), len, at) == (ssize_t)len, "pwrite");
    close(fd);
}

static void change_names(const char *name)
{
    char other[] = {(char)('a' + pick(NAMES)), 0};
    uint64_t choice = pick(3);
    int result = choice == 0   ? renameat(directory, name, directory, other)
                 : choice == 1 ? linkat(directory, name, directory, other, 0)
                               : unlinkat(directory, name, 0);

    note(result ? errno : 0);
}

static void read_whole(const char *name)
{
    int fd = open_name(name, O_RDONLY);

    for (ssize_t len; (len = read(fd, buffer, BUFFER_BYTES));)
        note_buffer(len);
    close(fd);
}

static void step(void)
{
    uint64_t file = pick(NAMES), choice = pick(100);
    char name[] = {(char)('a' + file), 0};
    size_t len = pick_size(file % 4 ? BUFFER_BYTES : 8 * KIB) ?: 1;
    size_t at = pick_size(file % 4 ? 6 * MIB : 64 * KIB);

    if (choice < 40)
        change_bytes(name, len, (off_t)at);
    else if (choice < 80)
        stream(name, len, (off_t)at);
    else if (choice < 93)
        use_mapping(name, len, at);
    else if (choice < 97)
        change_names(name);
    else
        read_whole(name);
}

static void *work(void *result)
{
    long worker = (uint64_t *)result - digests;
    char name[] = "shuffled-XXXXXX";

    must(mkdtemp(name) && (directory = open(name, O_DIRECTORY)) >= 0, "mkdir");
    must((buffer = malloc(BUFFER_BYTES)), "malloc");
    state = (uint64_t)seed * WORKERS + worker;
    for (unsigned i = 0; i < steps; i++)
        step();
    for (char file[] = "a"; *file < 'a' + NAMES; ++*file) {
        read_whole(file);
        must(!unlinkat(directory, file, 0), "unlink");
    }
    must(!rmdir(name), "rmdir");
    *(uint64_t *)result = digest;
    return NULL;
}

int main(int argc, char **argv)
{
    pid_t children[WORKERS - 2];
    pthread_t thread;
    int status;

    seed = argc > 1 ? strtoul(argv[1], NULL, 10) : 0;
    steps = argc > 2 ? strtoul(argv[2], NULL, 10) : steps;
    digests = mmap(NULL, PAGE_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    for (size_t i = 0; i < ARRAY_SIZE(children); i++) {
        if ((children[i] = fork()) == 0)
            _exit(!!work(&digests[2 + i]));
    }
    must(!pthread_create(&thread, NULL, work, &digests[1]), "pthread_create");
    work(&digests[0]);
    pthread_join(thread, NULL);
    for (size_t i = 0; i < ARRAY_SIZE(children); i++)
        must(waitpid(children[i], &status, 0) > 0 && status == 0, "worker");
    for (int i = 0; i < WORKERS; i++)
        printf("%016lx\n", digests[i]);
}
