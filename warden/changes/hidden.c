/*
 * The sentry finds secrets that no name gives away, and says which. It is believed, since all that
 * comes of it is that a change is not written, and the sentry need not have sent that change.
 */

#include <sys/socket.h>
#include <xxhash.h>

#include "warden/changes/changes.h"
#include "warden/changes/share.h"
#include "warden/services/plan.h"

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

    if (changes_tracked() && count < REPORTS_MAX && path_hashes_add(&reported, hash))
        count += pwrite(hidden_list(), &hash, sizeof hash, (off_t)(count * sizeof hash)) > 0;
}

/* The one that answers the sentry, which it may do until the run ends. */
static struct helper reader;

/* The request has no arguments: what the helper may read is for the warden alone to say. */
static int start_reader(void)
{
    struct words args = {0};

    words_add(&args, "cordon-git");
    words_add(&args, "committed");
    for (size_t i = 0; i < plan.view.count; i++) {
        const struct view_entry *entry = &plan.view.entries[i];

        if (entry->is_directory && (entry->launch.guarded || entry->launch.system))
            words_add(&args, entry->host_path);
    }
    words_add(&args, NULL);
    reader.args = args.items;
    return helper_connect(&reader, SOCK_STREAM, -1);
}

/* Two calls may both ask before either is answered. */
void serve_committed(struct request *request)
{
    static int socket;

    if (!reader.args)
        socket = start_reader();
    link_reply(request, MIN(socket, 0), NULL, 0, MAX(socket, -1));
}
