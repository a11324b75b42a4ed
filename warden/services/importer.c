/* The importer writes its own messages, and on SIGTERM takes back what it has stored. */
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/wait.h>

#include "abi/helpers/import.h"
#include "base/host/descriptor.h"
#include "base/host/helper.h"
#include "base/host/message.h"
#include "warden/services/plan.h"
#include "warden/services/services.h"

static void mended(int status);
static struct helper importer = {.kind = HELPER_IN_JOB, .exited = mended};

static int start(const struct pack_source *origin, int source, const char *link)
{
    static const char *args[IMPORT_ARG_COUNT + 1] = {"cordon-import"};
    AUTO_CLOSE int reopened =
        *link ? -1 : open(origin->file, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);

    if (!*link && (source = reopened) < 0)
        return complain_errno(-errno,
                              "--%s %s: its copy in the cache is damaged, and it cannot be opened",
                              origin->kind, origin->path);
    args[IMPORT_ARG_KIND] = origin->kind;
    args[IMPORT_ARG_PATH] = origin->path;
    args[IMPORT_ARG_CHOICE] = origin->choice;
    args[IMPORT_ARG_LINK] = link;
    args[IMPORT_ARG_LIMIT] = word_printf("%lu", options->max_import ?: IMPORT_BYTES_DEFAULT);
    args[IMPORT_ARG_QUIET] = options->quiet ? "quiet" : "";
    args[IMPORT_ARG_CHECK] = *link ? "" : "check";
    importer.args = args;
    return helper_start(&importer, source, origin->store);
}

static int conclude(const struct pack_source *origin, int status)
{
    if (WIFSIGNALED(status))
        return complain(-EINTR, "--%s %s: the import was ended (%s)", origin->kind, origin->path,
                        strsignal(WTERMSIG(status)));
    return status ? -EINVAL : 0;
}

int importer_run(const struct pack_source *origin, int source, const char *link)
{
    return start(origin, source, link) ?: conclude(origin, helper_wait(&importer));
}

/* ---- REQUEST_MEND_PACK: one at a time, and once a pack, whatever the sentry asks. ---- */

static struct {
    const struct pack_source *origin; /* NULL unless the sentry is waiting */
    struct request request, next;     /* the second is told to ask again once the first is done */
    bool tried[STACK_MAX], abandoned;
} mending;

static void end_mending(int status)
{
    link_answer(&mending.request, status);
    if (mending.next.id)
        link_answer(&mending.next, -EAGAIN);
    mending.next.id = 0;
}

static void mended(int status)
{
    if (mending.origin)
        end_mending(conclude(TAKE(mending.origin), status));
}

void mending_abandon(void)
{
    mending.abandoned = true;
    if (!TAKE(mending.origin))
        return;
    kill(importer.pid, SIGTERM);
    end_mending(-EINTR);
}

void serve_mend_pack(struct request *request)
{
    uint32_t level = *(const uint32_t *)request->payload;

    if (mending.origin) {
        mending.next = *request;
        return;
    }
    if (level >= plan.pack_count || mending.tried[level] || mending.abandoned)
        return link_answer(request, -EUCLEAN);
    mending.tried[level] = true;

    int error = start(&plan.packs[level], -1, "");

    if (error)
        return link_answer(request, error);
    mending.origin = &plan.packs[level];
    mending.request = *request;
}
