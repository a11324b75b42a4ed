/* `cordon syscalls`: the build generates its text from the allowlists and the syscall table. */
#include <errno.h>
#include <stdio.h>

#include "base/host/message.h"
#include "base/host/status.h"
#include "cmd/commands.h"

extern const char syscalls_text[]; /* the build makes it */

int command_syscalls(char **words)
{
    if (words[0])
        return complain(STATUS_FAILED, "syscalls takes no arguments");
    if (fputs(syscalls_text, stdout) >= 0 && fflush(stdout) == 0)
        return 0;
    complain_errno(-errno, "cannot write the list");
    return STATUS_FAILED;
}
