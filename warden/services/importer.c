/* The importer writes its own messages, and on SIGTERM takes back what it has stored. */
#include "warden/services/importer.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "abi/helpers/import.h"
#include "base/host/helper.h"
#include "base/host/message.h"
#include "warden/services/child.h"
#include "warden/services/requests.h"

#define IMPORTER "cordon-import"

static _Noreturn void become_importer(const struct pack_source *origin, int source,
                                      const char *link, const struct options *options)
{
    const char *arguments[IMPORT_ARG_COUNT + 1] = {
        IMPORTER,
        [IMPORT_ARG_KIND] = origin->kind,
        [IMPORT_ARG_PATH] = origin->path,
        [IMPORT_ARG_CHOICE] = origin->choice,
        [IMPORT_ARG_LINK] = link,
        [IMPORT_ARG_LIMIT] = word_printf("%lu", options->max_import ?: IMPORT_BYTES_DEFAULT),
        [IMPORT_ARG_QUIET] = options->quiet ? "quiet" : "",
        [IMPORT_ARG_CHECK] = *link ? "" : "check",
    };
    sigset_t none;
    int importer = helper_open(IMPORTER);

    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    if (importer >= 0 && prctl(PR_SET_PDEATHSIG, SIGTERM) == 0 && dup2(source, STDIN_FILENO) >= 0 &&
        dup2(origin->store, STDOUT_FILENO) >= 0 &&
        close_range(STDERR_FILENO + 1, ~0U, CLOSE_RANGE_CLOEXEC) == 0)
        fexecve(importer, (char **)arguments, (char *[]){NULL});
    _exit(complain_errno(importer < 0 ? importer : -errno, "cannot start " IMPORTER) != 0);
}

pid_t importer_start(const struct pack_source *origin, int source, const char *link,
                     const struct options *options)
{
    helpers_keep_statuses();

    pid_t child = fork();

    if (child == 0)
        become_importer(origin, source, link, options);
    return child < 0 ? complain_errno(-errno, "cannot run " IMPORTER) : child;
}

pid_t importer_start_mending(const struct pack_source *origin, const struct options *options)
{
    int source = open(origin->file, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);

    if (source < 0)
        return complain_errno(-errno,
                              "--%s %s: its copy in the cache is damaged, and it cannot be opened",
                              origin->kind, origin->path);

    pid_t child = importer_start(origin, source, "", options);

    close(source);
    return child;
}

int importer_finish(pid_t pid, const struct pack_source *origin)
{
    int status;

    if (waitpid(pid, &status, 0) < 0)
        return complain_errno(-errno, "cannot run " IMPORTER);
    if (WIFSIGNALED(status))
        return complain(-EINTR, "--%s %s: the import was ended (%s)", origin->kind, origin->path,
                        strsignal(WTERMSIG(status)));
    return status ? -EINVAL : 0;
}

/* ---- REQUEST_MEND_PACK: one at a time, and once a pack, whatever the sentry asks. ---- */

static struct {
    struct child child;
    const struct pack_source *origin; /* NULL unless the sentry is waiting */
    struct request request, next;     /* the second is told to ask again once the first is done */
    bool tried[STACK_MAX], abandoned;
} mending;

static void end_mending(int status)
{
    link_reply(&mending.request, status, NULL, 0, -1);
    if (mending.next.id)
        link_reply(&mending.next, -EAGAIN, NULL, 0, -1);
    mending.next.id = 0;
}

static void mended(struct child *child, const siginfo_t *how)
{
    end_mending(importer_finish(child->pid, TAKE(mending.origin)));
}

void mending_abandon(void)
{
    mending.abandoned = true;
    if (!TAKE(mending.origin))
        return;
    child_forget(&mending.child);
    kill(mending.child.pid, SIGTERM);
    end_mending(-EINTR);
}

static int begin_mending(uint32_t level)
{
    const struct plan *plan = sandbox_plan();

    if (level >= plan->pack_count || mending.tried[level] || mending.abandoned)
        return -EUCLEAN;
    mending.tried[level] = true;

    pid_t pid = importer_start_mending(&plan->packs[level], plan->options);

    if (pid < 0)
        return pid;
    mending.origin = &plan->packs[level];
    child_await(&mending.child, pid, mended);
    return 0;
}

void serve_mend_pack(struct request *request)
{
    if (mending.origin) {
        mending.next = *request;
        return;
    }

    int error = begin_mending(*(const uint32_t *)request->payload);

    if (error)
        link_reply(request, error, NULL, 0, -1);
    else
        mending.request = *request;
}
