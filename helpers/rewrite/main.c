/*
 * cordon-rewrite < ELF > IMAGE
 *
 * Exits 0 with an image, or with no output if the file keeps trapping. It gives up all but memory
 * and its output before it looks at the file, so a file that subverts it decides only its own
 * image.
 */
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "abi/warden/oom.h"
#include "base/host/procfs.h"
#include "base/host/signals.h"
#include "helpers/confine/confine.h"
#include "loader/rewrite/rewrite.h"

#define SECONDS_MAX      3
#define OUTPUT_BYTES_MAX (64 * MIB)

/* The filter leaves no way to put the alarm off. */
static bool set_deadline(void)
{
    sigset_t alarm_only = SIGNAL_SET(SIGALRM);

    if (signal(SIGALRM, SIG_DFL) == SIG_ERR || sigprocmask(SIG_UNBLOCK, &alarm_only, NULL) < 0)
        return false;
    alarm(SECONDS_MAX);
    return true;
}

/* The file stays mapped. The warden shares its descriptor, so that goes. */
static bool confine(void)
{
    proc_set_oom_score(0, OOM_SCORE_MAX); /* it is missed less than a guest */
    return close(STDIN_FILENO) == 0 && set_deadline() && !confine_to_descriptors(OUTPUT_BYTES_MAX);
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
    bool done = rewrite(file, len, &result) == 0 &&
                fwrite(result.image ?: (void *)"", 1, result.len, stdout) == result.len &&
                fflush(stdout) == 0;
    _exit(done ? EXIT_SUCCESS : EXIT_FAILURE);
}
