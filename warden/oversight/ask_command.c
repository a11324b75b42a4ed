/* The command's input and output are files, so neither side can be kept waiting by the other. */
#include <errno.h>
#include <string.h>

#include "base/host/descriptor.h"
#include "base/host/helper.h"
#include "warden/oversight/oversight.h"
#include "warden/services/plan.h"

static int output = -1;

static void command_ended(int status)
{
    char said[16] = "";
    bool spoke = pread(output, said, sizeof said - 1, 0) > 0;

    said[strcspn(said, "\r\n")] = '\0';
    approval_answer(status                                 ? ANSWER_NO
                    : spoke && !strcasecmp(said, "always") ? ANSWER_ALWAYS
                                                           : ANSWER_ONCE);
}

/* It gets no terminal, which the guest may be writing to. */
static const char *args[] = {"/bin/sh", "-c", NULL, NULL};
static struct helper command = {args, .kind = HELPER_USERS, .exited = command_ended};

static int pose(const struct question *question)
{
    AUTO_CLOSE int input = memfd_holding(NULL, 0);

    args[2] = options->approver;
    command.environment = (const char *const *)environ;
    if (input < 0 || json_dumpfd(question->request, input, JSON_ENSURE_ASCII) ||
        write(input, "\n", 1) != 1 || lseek(input, 0, SEEK_SET) ||
        (output = memfd_holding(NULL, 0)) < 0)
        return -EIO;
    return helper_start(&command, input, output);
}

static void withdraw(void)
{
    helper_stop(&command);
    fd_close_at(&output);
    output = -1;
}

const struct approver *command_approver(void)
{
    static const struct approver approver = {"approver", "the approver said no",
                                             "the approver could not be run", pose, withdraw};
    return &approver;
}
