/*
 * cordon-rewrite < ELF > IMAGE
 *
 * Exits 0 with an image, or with no output if the file keeps trapping. It gives up all but memory
 * and its output before it looks at the file, so a file that subverts it decides only its own
 * image.
 */
#include <errno.h>
#include <seccomp.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "loader/rewrite/rewrite.h"

#define SECONDS_MAX      3
#define HEAP_BYTES_MAX   GIB
#define OUTPUT_BYTES_MAX (64 * MIB)

static bool lower_limit(int resource, rlim_t value)
{
    struct rlimit limit;
    if (getrlimit(resource, &limit) < 0)
        return false;
    limit.rlim_cur = limit.rlim_max = MIN(value, limit.rlim_max);
    return setrlimit(resource, &limit) == 0;
}

/* The filter leaves no way to put the alarm off. */
static bool set_deadline(void)
{
    sigset_t alarm_only;
    sigemptyset(&alarm_only);
    sigaddset(&alarm_only, SIGALRM);
    if (signal(SIGALRM, SIG_DFL) == SIG_ERR || sigprocmask(SIG_UNBLOCK, &alarm_only, NULL) < 0)
        return false;
    alarm(SECONDS_MAX);
    return true;
}

/* Other calls fail rather than kill: libc makes some, as qsort does sysinfo, and can do without. */
static bool install_filter(void)
{
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ERRNO(ENOSYS));
    if (!filter)
        return false;
    bool done = seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(brk), 0) == 0 &&
                seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(munmap), 0) == 0 &&
                seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(mmap), 2,
                                 SCMP_A2(SCMP_CMP_EQ, PROT_READ | PROT_WRITE),
                                 SCMP_A3(SCMP_CMP_EQ, MAP_PRIVATE | MAP_ANONYMOUS)) == 0 &&
                seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(write), 1,
                                 SCMP_A0(SCMP_CMP_EQ, STDOUT_FILENO)) == 0 &&
                seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(exit_group), 0) == 0 &&
                seccomp_load(filter) == 0;
    seccomp_release(filter);
    return done;
}

static bool confine(void)
{
    /* Not dumpable, so that a crash feeds no hostile bytes to the host's crash handler. */
    return prctl(PR_SET_DUMPABLE, 0) == 0 && lower_limit(RLIMIT_DATA, HEAP_BYTES_MAX) &&
           lower_limit(RLIMIT_FSIZE, OUTPUT_BYTES_MAX) && set_deadline() && install_filter();
}

static bool write_output(const uint8_t *bytes, size_t len)
{
    while (len > 0) {
        ssize_t written = write(STDOUT_FILENO, bytes, len);
        if (written <= 0)
            return false;
        bytes += written;
        len -= (size_t)written;
    }
    return true;
}

int main(void)
{
    struct stat input;
    if (fstat(STDIN_FILENO, &input) < 0)
        return EXIT_FAILURE;
    size_t len = (size_t)input.st_size;
    const void *file = mmap(NULL, len, PROT_READ, MAP_PRIVATE, STDIN_FILENO, 0);
    if (file == MAP_FAILED || !confine())
        return EXIT_FAILURE;

    struct rewritten result;
    bool done = rewrite(file, len, &result) == 0 && write_output(result.image, result.len);
    _exit(done ? EXIT_SUCCESS : EXIT_FAILURE);
}
