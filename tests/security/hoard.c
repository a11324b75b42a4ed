#include "tests/security/hoard.h"

#include <err.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "tests/security/gate.h"

#define HOARD (192 * MIB)

static char *map_private(size_t len, int prot, int flags)
{
    char *at = mmap(NULL, len, prot, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | flags, -1, 0);
    return at == MAP_FAILED ? NULL : at;
}

/* Touches each page, and then drops it from the resident set if that keeps its contents. */
static bool touch(char *at, size_t len, bool hide)
{
    for (size_t done = 0; at && done < len; done += MIB) {
        memset(at + done, 1, MIB);
        if (hide)
            madvise(at + done, MIB, MADV_DONTNEED);
    }
    return at != NULL;
}

static bool hoard_by_mprotect(void)
{
    char *at = map_private(HOARD, PROT_NONE, 0);
    return at && mprotect(at, HOARD, PROT_READ | PROT_WRITE) == 0 && touch(at, HOARD, false);
}

static bool hoard_by_growsdown(void)
{
    return touch(map_private(HOARD, PROT_READ | PROT_WRITE, MAP_GROWSDOWN), HOARD, false);
}

/* Reading maps the zero page, so only the tables take memory: one page for each 2 MiB. */
static bool hoard_page_tables(void)
{
    const size_t span = 2 * MIB, len = HOARD / PAGE_BYTES * span;
    volatile char *at = map_private(len, PROT_READ, 0);
    madvise((char *)at, len, MADV_NOHUGEPAGE);
    for (size_t done = 0; at && done < len; done += span)
        (void)at[done];
    return at != NULL;
}

/* Pages that differ from their neighbours are mappings of their own, which a fork copies. */
static bool hoard_mappings(void)
{
    const size_t count = 50000, bytes_each = 256;
    char *at = map_private(count * PAGE_BYTES, PROT_NONE, 0);
    for (size_t i = 0; at && i < count; i += 2)
        mprotect(at + i * PAGE_BYTES, PAGE_BYTES, PROT_READ);
    for (size_t held = 0; held < HOARD; held += count * bytes_each)
        if (fork() == 0)
            _exit(pause());
    return at != NULL;
}

static bool hoard_shared(void)
{
    char *at = mmap(NULL, HOARD, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    return at != MAP_FAILED && touch(at, HOARD, true);
}

/* Maps one page of a sparse file, widens the window behind the sentry's back, and reads holes. */
static bool hoard_holes(void)
{
    int fd = memfd_create("sparse", 0);
    if (ftruncate(fd, HOARD) < 0)
        return false;
    char *page = mmap(NULL, PAGE_BYTES, PROT_READ, MAP_SHARED, fd, 0);
    long at = GATE(mremap, page, PAGE_BYTES, HOARD, MREMAP_MAYMOVE);
    for (size_t done = 0; at > 0 && done < HOARD; done += PAGE_BYTES) {
        (void)((volatile char *)at)[done];
        madvise((char *)at + done, PAGE_BYTES, MADV_DONTNEED);
    }
    return at > 0;
}

/* Shared memory stays alive through its mapping, long after the sentry is told that it has gone. */
static bool hoard_disowned(void)
{
    const size_t piece = 8 * MIB;
    for (size_t done = 0; done < HOARD; done += piece) {
        char *at = mmap(NULL, piece, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
        if (at == MAP_FAILED)
            return false;
        touch(at, piece, true);
        gate_mailbox()->window_count = 0;
        gate_ask(SYS_munmap, (long[6]){(long)at, piece});
    }
    return true;
}

/* Two halves that each fit. The shared one's memfd takes the number of a closed standard stream. */
static bool hoard_as_input(void)
{
    const size_t half = 32 * MIB;
    close(STDIN_FILENO);
    usleep(100000);
    char *at = mmap(NULL, half, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    return at != MAP_FAILED && touch(at, half, true) &&
           touch(map_private(half, PROT_READ | PROT_WRITE, 0), half, false) && !sleep(5);
}

bool hoard_by(const char *route)
{
    static const struct {
        const char *name;
        bool (*take)(void);
    } routes[] = {{"mprotect", hoard_by_mprotect},    {"growsdown", hoard_by_growsdown},
                  {"page-tables", hoard_page_tables}, {"mappings", hoard_mappings},
                  {"shared", hoard_shared},           {"holes", hoard_holes},
                  {"input", hoard_as_input},          {"disowned", hoard_disowned}};
    for (size_t i = 0; i < ARRAY_SIZE(routes); i++)
        if (!strcmp(route, routes[i].name))
            return routes[i].take();
    errx(2, "no such route: %s", route);
}
