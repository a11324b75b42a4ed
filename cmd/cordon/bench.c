/* `cordon bench` is a program of its own, so that it adds nothing to the start of a sandbox. */
#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/host/helper.h"
#include "base/host/message.h"
#include "base/host/status.h"
#include "cmd/commands.h"

int command_bench(char **words)
{
    char self[PATH_MAX];
    int helper = helper_open("cordon-bench");
    if (helper >= 0 && realpath("/proc/self/exe", self) && setenv("CORDON", self, true) == 0)
        fexecve(helper, words - 1, environ); /* the word "bench" becomes argv[0] */
    complain_errno(helper < 0 ? helper : -errno, "cannot start cordon-bench");
    return STATUS_FAILED;
}
