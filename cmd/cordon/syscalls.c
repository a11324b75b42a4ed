/* `cordon syscalls`: the build generates its text from the allowlists and the syscall table. */
#include <errno.h>
#include <stdio.h>

#include "base/host/message.h"
#include "base/host/status.h"
#include "cmd/commands.h"

static const char text[] = {
#include "docs/syscalls_text.h"
};

int command_syscalls(char **words)
{
    if (words[0])
        return complain(STATUS_FAILED, "syscalls takes no arguments");
    if (fwrite(text, sizeof text, 1, stdout) == 1 && fflush(stdout) == 0)
        return 0;
    complain_errno(-errno, "cannot write the list");
    return STATUS_FAILED;
}
