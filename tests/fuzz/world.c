#include "tests/fuzz/world.h"

#include <errno.h>
#include <execinfo.h>
#include <fcntl.h>
#include <pthread.h>
#include <sanitizer/lsan_interface.h>
#include <setjmp.h>
#include <stdarg.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <unistd.h>

#include "base/account.h"
#include "base/loop.h"

#define BLOCKS_MAX      (1 << 20)
#define MAPPINGS_MAX    64
#define LOOP_ROUNDS_MAX 16
#define SWEEP_FRAMES    6 /* past the allocator's own, to the site and its nearest callers */
#define SWEEP_BITS      24
#define MIXER           0x9e3779b97f4a7c15

extern char world_variables[], world_variables_end[], __executable_start[], etext[];

static char *initial_variables;
static int first_fd;

/* Mapped, so that the leak checker does not take these for references. */
static void **blocks;
static size_t block_count;
static struct iovec mappings[MAPPINGS_MAX];
static size_t mapping_count;
static unsigned until_failure, failures_left;
static bool leaks_forgiven;
static uint64_t random_state;

static struct {
    FILE *log;
    void *last_frame;
    bool armed, struck;
    uint8_t failed[1 << SWEEP_BITS]; /* by the hash of a stack */
} sweep;

/* Not memcpy: the range includes the address sanitizer's red zones. */
static void copy_variables(char *to, const char *from)
{
    size_t len = (uintptr_t)world_variables_end - (uintptr_t)world_variables;
    __asm__ volatile("rep movsb" : "+D"(to), "+S"(from), "+c"(len) : : "memory");
}

static void *map(size_t len)
{
    void *pages = mmap(NULL, len, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    REQUIRE(pages != MAP_FAILED);
    return pages;
}

void world_begin(void)
{
    if (!blocks) {
        blocks = map(BLOCKS_MAX * sizeof *blocks);
        initial_variables = map((uintptr_t)world_variables_end - (uintptr_t)world_variables);
        copy_variables(initial_variables, world_variables);
    }
    do /* the last input may have closed a standard stream */
        REQUIRE((first_fd = open("/dev/null", O_RDWR)) >= 0);
    while (first_fd <= STDERR_FILENO);
    failures_left = 0;
    random_state = 0;
    leaks_forgiven = false;
}

int world_munmap(void *pages, size_t len)
{
    for (size_t i = 0; i < mapping_count; i++)
        if (mappings[i].iov_base == pages)
            mappings[i] = mappings[--mapping_count];
    return munmap(pages, len);
}

void world_end(void)
{
    sweep.armed = false;
    if (getenv("FUZZ_LEAKS") && !leaks_forgiven)
        REQUIRE(!__lsan_do_recoverable_leak_check());
    while (block_count > 0)
        free(blocks[--block_count]);
    while (mapping_count > 0)
        world_munmap(mappings->iov_base, mappings->iov_len);
    for (int fd = STDERR_FILENO + 1; fd < first_fd; fd++)
        REQUIRE(fcntl(fd, F_GETFD) >= 0); /* or it has closed one that it did not own */
    close_range(first_fd, ~0U, 0);
    copy_variables(world_variables, initial_variables);
}

void world_forgive_leaks(void)
{
    leaks_forgiven = true;
}

void world_allow_failures(void)
{
    sweep.armed = sweep.log != NULL;
}

int __real_LLVMFuzzerTestOneInput(const uint8_t *data, size_t len);

int __wrap_LLVMFuzzerTestOneInput(const uint8_t *data, size_t len)
{
    const char *log = getenv("FUZZ_SWEEP");
    if (log && !sweep.log)
        REQUIRE((sweep.log = fopen(log, "we")));
    sweep.last_frame = __builtin_frame_address(0);
    do {
        sweep.struck = false;
        __real_LLVMFuzzerTestOneInput(data, len);
    } while (sweep.struck);
    return 0;
}

/* A library has no frame pointers, so a stack that passes through one must be unwound, slowly. */
static size_t read_stack(void **frame, void *returns[SWEEP_FRAMES * 2])
{
    size_t count = 0;
    for (; count < SWEEP_FRAMES && frame != sweep.last_frame; frame = frame[0]) {
        if ((char *)frame[1] > etext)
            return (size_t)backtrace(returns, SWEEP_FRAMES * 2);
        returns[count++] = frame[1];
    }
    return count;
}

static bool sweep_strikes(void **frame)
{
    void *returns[SWEEP_FRAMES * 2];
    size_t count = read_stack(frame, returns);
    uint64_t hash = 0;
    for (size_t i = 0; i < count; i++)
        hash = (hash ^ ((char *)returns[i] - __executable_start)) * MIXER;
    if (sweep.failed[hash >> (64 - SWEEP_BITS)])
        return false;
    sweep.failed[hash >> (64 - SWEEP_BITS)] = true;
    while (count > 0)
        fprintf(sweep.log, "%#zx\n", (char *)returns[--count] - __executable_start - 1);
    sweep.armed = false;
    return sweep.struck = true;
}

void world_fail_after(unsigned count, unsigned failures)
{
    until_failure = count;
    failures_left = failures;
}

static bool countdown_strikes(void)
{
    if (!failures_left || (until_failure && until_failure--))
        return false;
    failures_left--;
    return true;
}

/* `frame` is that of the function that the code under test called. */
static bool fails_in(void *frame)
{
    bool struck = countdown_strikes() || (sweep.armed && sweep_strikes(frame));
    errno = struck ? ENOMEM : errno;
    return struck;
}
#define fails() fails_in(__builtin_frame_address(0))

static void *remember(void *block)
{
    REQUIRE(block_count < BLOCKS_MAX);
    if (block)
        blocks[block_count++] = block;
    return block;
}

/* Blocks that libc allocated itself are not here. */
static void forget(void *block)
{
    for (size_t i = block_count; block && i-- > 0;) {
        if (blocks[i] == block) {
            blocks[i] = blocks[--block_count];
            return;
        }
    }
}

/* The compiler and the linker send the code under test to the rest of this file. */

void *world_realloc(void *block, size_t size)
{
    if (fails())
        return NULL;
    forget(block);
    return remember(realloc(block, size));
}

void *world_malloc(size_t size)
{
    return fails() ? NULL : remember(malloc(size));
}

void *world_calloc(size_t count, size_t size)
{
    return fails() ? NULL : remember(calloc(count, size));
}

void *__wrap_reallocarray(void *block, size_t count, size_t size)
{
    return world_realloc(block, count * size);
}

/* The profiler calls this too, before there is a world. */
char *__wrap_strdup(const char *text)
{
    size_t size = strlen(text) + 1;
    char *copy = blocks ? world_malloc(size) : malloc(size);
    return copy ? memcpy(copy, text, size) : NULL;
}

PRINTF(2, 0) int __real_vasprintf(char **out, const char *format, va_list args);

PRINTF(2, 0) int __wrap_vasprintf(char **out, const char *format, va_list args)
{
    int len = fails() ? -1 : __real_vasprintf(out, format, args);
    if (len >= 0)
        remember(*out);
    return len;
}

PRINTF(2, 3) int world_asprintf(char **out, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    int len = __wrap_vasprintf(out, format, args);
    va_end(args);
    return len;
}

void world_free(void *block)
{
    forget(block);
    free(block);
}

void *world_mmap(void *at, size_t len, int prot, int flags, int fd, off_t offset)
{
    void *pages = fails() ? MAP_FAILED : mmap(at, len, prot, flags, fd, offset);
    REQUIRE(mapping_count < MAPPINGS_MAX);
    if (pages != MAP_FAILED)
        mappings[mapping_count++] = (struct iovec){pages, len};
    return pages;
}

/* Only the targets that have a sentry have an arena. */
__attribute__((weak)) void *__real_arena_alloc(size_t size);

void *__wrap_arena_alloc(size_t size)
{
    return fails() ? NULL : __real_arena_alloc(size);
}

bool __real_account_charge(enum account account, uint64_t amount);

bool __wrap_account_charge(enum account account, uint64_t amount)
{
    return !(amount && fails()) && __real_account_charge(account, amount);
}

/* The same bytes for each input, so that a finding can be replayed. */
ssize_t __wrap_getrandom(uint8_t *out, size_t len, unsigned flags)
{
    for (size_t i = 0; i < len; i++)
        out[i] = (random_state = random_state * MIXER + 1) >> 56;
    return (ssize_t)len;
}

/* No thread can start, unless the target has a way to run one. */
__attribute__((weak)) int world_pthread_create(pthread_t *thread, const void *attributes,
                                               void *(*run)(void *), void *argument)
{
    return EAGAIN;
}

static jmp_buf loop_idle;
static unsigned loop_rounds;

int __real_epoll_wait(int fd, struct epoll_event *events, int room, int timeout);

int __wrap_epoll_wait(int fd, struct epoll_event *events, int room, int timeout)
{
    int count = loop_rounds++ < LOOP_ROUNDS_MAX ? __real_epoll_wait(fd, events, room, 0) : 0;
    if (count <= 0)
        longjmp(loop_idle, 1);
    return count;
}

void world_run_loop(void)
{
    loop_rounds = 0;
    if (!setjmp(loop_idle))
        loop_run();
    loop_lock();
}
