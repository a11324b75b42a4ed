/*
 * The sentry finds secrets that no name gives away, and says which. It is believed, since all that
 * comes of it is that a change is not written, and the sentry need not have sent that change.
 */

#include <errno.h>
#include <sys/socket.h>
#include <xxhash.h>

#include "abi/warden/hidden.h"
#include "base/host/helper.h"
#include "warden/changes/changes.h"
#include "warden/changes/share.h"
#include "warden/plan/plan.h"

#define REPORTS_MAX 1000000

int hidden_list(void)
{
    static int list = -1;

    return list = list < 0 ? memfd_holding(NULL, 0) : list;
}

void serve_hidden(struct request *request)
{
    static void *reported;
    static size_t count;
    uint64_t hash = XXH3_64bits(request->payload, request->len);

    if (changes_tracked() && count < REPORTS_MAX && path_hashes_add(&reported, hash) > 0)
        count += pwrite(hidden_list(), &hash, sizeof hash, (off_t)(count * sizeof hash)) > 0;
}

/* The one that answers the sentry, which it may do until the run ends. */
static struct helper reader;

void serve_committed(struct request *request)
{
    const struct view *view = &sandbox_plan()->view;
    struct words args = {0};
    static int ends[2];

    /* Two calls may both ask before either is answered. */
    if (reader.args) {
        link_reply(request, 0, NULL, 0, ends[1]);
        return;
    }
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends)) {
        link_reply(request, -errno, NULL, 0, -1);
        return;
    }
    words_add(&args, "cordon-git");
    words_add(&args, "committed");
    for (size_t i = 0; i < view->count; i++) {
        const struct view_entry *entry = &view->entries[i];

        if (entry->is_directory && (entry->launch.guarded || entry->launch.system))
            words_add(&args, entry->host_path);
    }
    words_add(&args, NULL);
    reader.args = args.items;

    int error = helper_start(&reader, ends[0], ends[0]);

    link_reply(request, error, NULL, 0, error ? -1 : ends[1]);
    close(ends[0]);
}

static void stop_reader(void)
{
    helper_stop(&reader);
}

const struct service committed_service = {.finish = stop_reader};
