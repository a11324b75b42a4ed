#include "sentry/control/changes.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "abi/warden/client.h"
#include "base/heap.h"
#include "base/loop.h"
#include "sentry/mm/mapped_files.h"
#include "vfs/writeback/export.h"

/* How long a change to a share that is kept in step may wait, and how much of the time that takes.
 */
#define STEP_DELAY (100 * MILLISECOND)
#define STEP_SHARE 10

struct share {
    struct list link;
    struct dentry *root;
    uint32_t number;
    enum keeping keeping;
    struct follower follower;
    struct work urgent;
    struct timer timer;
    nanos delay;
};

static struct list shares;

static struct layer *layer_of(const struct share *share)
{
    return node_layer(dentry_node(share->root));
}

/* A descriptor, or -errno. */
static int ask(const struct share *share, enum changes_step step)
{
    struct changes_request request = {step, share->number};
    int fd;
    long status = warden_ask(
        REQUEST_CHANGES, &(struct warden_exchange){
                             .request = &request, .request_len = sizeof request, .reply_fd = &fd});

    return status < 0 ? (int)status : fd < 0 ? -ENFILE : fd;
}

static void each_change(const struct share *share, void (*visit)(struct dentry *entry))
{
    list_for_each(entry, &layer_of(share)->changes, struct dentry, link)
        visit(entry);
}

/* The lock is held throughout, so the tree stands still. */
static int send_changes(struct share *share, enum changes_step step)
{
    CLEANUP(export_release)
    struct export export = {.root = share->root, .wants_receipts = step != CHANGES_FINAL};

    if (export.wants_receipts)
        each_change(share, ledger_before_commit);

    int pipe = ask(share, step);
    int error = pipe < 0 ? pipe : export_write(&export, pipe);

    if (pipe >= 0)
        close(pipe);

    int receipts = ask(share, CHANGES_RECEIPTS);

    if (export.wants_receipts)
        each_change(share, ledger_after_commit);
    if (receipts < 0)
        return error ?: receipts;
    if (!error && export.wants_receipts) {
        error = export_settle(&export, receipts);
        each_change(share, ledger_retire);
    }
    close(receipts);
    return error;
}

static int write_through(struct share *share)
{
    if (export_is_due(share->root))
        return send_changes(share, CHANGES_OFFER);
    each_change(share, ledger_retire);
    return 0;
}

/* Has the host sync its copy of `entry`, or with NULL its whole file system. */
static int sync_on_host(const struct share *share, const struct dentry *entry)
{
    struct {
        struct changes_request head;
        char path[PATH_MAX];
    } request = {.head = {CHANGES_SYNC, share->number}};
    const char *path = entry ? ledger_path(entry, request.path) : NULL;
    size_t size = path ? strlen(path) + 1 : 0;

    if (path)
        memmove(request.path, path, size);
    return (int)warden_ask(
        REQUEST_CHANGES,
        &(struct warden_exchange){.request = &request, .request_len = sizeof request.head + size});
}

/* A held file is synced as one in the workspace is: the program may be about to rename it. */
static int sync_written(const struct share *share, struct dentry *entry)
{
    int refusal = dentry_node(entry)->refusal;

    return refusal == RECEIPT_HELD ? 0 : refusal ?: sync_on_host(share, entry);
}

static int sync_entry(struct follower *follower, struct dentry *entry)
{
    struct share *share = container_of(follower, struct share, follower);

    return entry->deleted ? 0 : write_through(share) ?: sync_written(share, entry);
}

static bool is_memfd_in(const struct node *node, const void *layer)
{
    return node_layer(node) == layer && node->contents.memfd;
}

static void step_due(struct timer *timer)
{
    struct share *share = container_of(timer, struct share, timer);
    nanos start = time_now();

    mapped_files_check(is_memfd_in, layer_of(share));
    write_through(share);
    share->delay = MAX(STEP_DELAY, STEP_SHARE * (time_now() - start));

    /* A file that is open or mapped can change without the sentry's hearing of it. */
    if (!list_empty(&layer_of(share)->changes))
        timer_arm(timer, time_now() + share->delay);
}

static void layer_changed(struct follower *follower)
{
    struct share *share = container_of(follower, struct share, follower);

    if (!share->timer.armed)
        timer_arm(&share->timer, time_now() + share->delay);
}

static void send_now(struct work *work)
{
    write_through(container_of(work, struct share, urgent));
}

static void hurry(struct follower *follower)
{
    loop_schedule(&container_of(follower, struct share, follower)->urgent);
}

static void flush(struct follower *follower)
{
    write_through(container_of(follower, struct share, follower));
}

static void changes_asked(const struct message_header *header, const void *payload, size_t len,
                          int fd)
{
    list_for_each(share, &shares, struct share, link)
        if (len == sizeof share->number && memcmp(payload, &share->number, len) == 0)
            send_changes(share, CHANGES_ASKED);
}

int changes_track(struct dentry *root, uint32_t number, enum keeping keeping, bool is_live)
{
    struct share *share = heap_new(struct share);
    struct node *top = dentry_node(root);

    if (!share)
        return -ENOMEM;
    *share = (struct share){.root = root,
                            .number = number,
                            .keeping = keeping,
                            .follower = {layer_changed, hurry, flush, sync_entry},
                            .urgent.run = send_now,
                            .timer.fire = step_due,
                            .delay = STEP_DELAY};
    root->original = true;
    layer_of(share)->tracked = true;
    layer_of(share)->sends_fifos = number == 0 && keeping == KEEP_AT_END; /* the root */
    layer_of(share)->has_site = number != 0 || keeping == KEEP_IN_STEP;
    layer_of(share)->merges =
        number != 0 && keeping != KEEP_IN_STEP && (keeping != KEEP_ON_REQUEST || is_live);
    top->found_mode = root->inode->mode;
    top->seen = top->last_read =
        S_ISDIR(root->inode->mode) ? stamp_of_directory(root->inode->mode) : top->host->stamp;
    if (keeping == KEEP_IN_STEP)
        layer_of(share)->follower = &share->follower;
    list_append(&shares, &share->link);
    warden_on_event(EVENT_CHANGES, changes_asked);
    return 0;
}

int changes_sync(void)
{
    int error = 0;

    list_for_each(share, &shares, struct share, link)
        if (share->keeping == KEEP_IN_STEP)
            error = write_through(share) ?: sync_on_host(share, NULL) ?: error;
    return error;
}

static int sync_mappings(struct share *share)
{
    int error = write_through(share);

    /* What is mapped stays on the list. */
    list_for_each(entry, &layer_of(share)->changes, struct dentry, link)
        if (entry->inode && S_ISREG(entry->inode->mode) &&
            dentry_node(entry)->contents.stores_unseen)
            error = error ?: sync_written(share, entry);
    return error;
}

int changes_sync_mappings(void)
{
    int error = 0;

    list_for_each(share, &shares, struct share, link)
        if (share->keeping == KEEP_IN_STEP)
            error = sync_mappings(share) ?: error;
    return error;
}

void changes_flush(void)
{
    list_for_each(share, &shares, struct share, link)
        if (share->keeping == KEEP_IN_STEP)
            write_through(share);
}

static void tell(const struct share *share, enum changes_step step)
{
    struct changes_request request = {step, share->number};

    warden_tell(REQUEST_CHANGES, 0, &request, sizeof request);
}

void changes_send_last(void)
{
    list_for_each(share, &shares, struct share, link) {
        if (share->keeping == KEEP_IF_SMALL && !export_is_due(share->root))
            tell(share, CHANGES_NONE);
        else if (share->keeping != KEEP_ON_REQUEST)
            send_changes(share, CHANGES_FINAL);
        else if (export_is_due(share->root))
            tell(share, CHANGES_DROPPED);
    }
}
