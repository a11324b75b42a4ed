/*
 * Each run has its own view of a home, and sends its changes to the host in batches. Locks and
 * turns (turn.h) make that one file system, for a program that keeps to them.
 *
 * A lock is also taken on the host. Before it is taken or given up, the host gets all the changes
 * so far, stores through mappings too. Once it is taken, all that is cached is looked at again, and
 * mappings get the host's bytes. The home is frozen from the first step to the last. SQLite's
 * write-ahead log asks one thing more, since its readers do not lock out its writer: the index that
 * they map must never be ahead of the log. So the host writes mapped files last, from the end to
 * the header, and they are read from the header on (helpers/commit/write/commit.c).
 */
#include "sentry/writeback/arbiter.h"

#include <string.h>

#include "base/heap.h"
#include "vfs/core/freeze.h"
#include "vfs/core/version.h"
#include "vfs/writeback/home.h"

/* One owner of locks on one file. cordon-commit has a descriptor for each. */
struct holder {
    struct list link; /* on `holders`, until the owner closes the file */
    struct arbiter *arbiter;
    struct dentry *entry; /* a reference */
    enum lock_kind kind;
    const void *owner;
    uint32_t number;
    struct close_hook hook; /* if the owner is an open file */
    struct appeal closing;
};

/* A call's appeal, which outlasts the call if that is killed. */
struct call_appeal {
    struct appeal appeal;
    struct call_note note;
    bool is_made, is_abandoned;
    short type; /* that it asked for */
};

static void enqueue(struct arbiter *arbiter, struct appeal *appeal, bool unmaps)
{
    appeal->flush = arbiter->want_flush(arbiter, unmaps);
    list_append(&arbiter->appeals, &appeal->link);
}

/* ---- Asking the host. ---- */

static bool gives_up(const struct appeal *appeal)
{
    return appeal->action == LOCK_ACTION_CLOSE || appeal->span.type == F_UNLCK;
}

static void conclude(struct appeal *appeal, int result)
{
    list_remove(&appeal->link);
    appeal->result = result;
    appeal->answered(appeal);
}

static void ask_host(struct arbiter *arbiter, struct appeal *appeal)
{
    struct {
        struct changes_request head;
        struct lock_request lock;
        char path[PATH_MAX];
    } request;
    const struct holder *holder = appeal->holder;
    const struct host_file *host = dentry_node(holder->entry)->host;
    const char *path = (host ? writeback_path(holder->entry, request.path) : NULL) ?: "";
    size_t size = strlen(path += *path == '/') + 1, len = sizeof request - PATH_MAX + size;

    request.head = (struct changes_request){CHANGES_LOCK, arbiter->share};
    request.lock =
        (struct lock_request){appeal->action, holder->number, host ? host->ino : 0, appeal->span};
    memmove(request.path, path, size);
    arbiter->asked = appeal;
    warden_query_send(&arbiter->query, REQUEST_CHANGES, &request, len, -1);
}

/* While the host lacks some of this run's changes, the run keeps its locks and gets no more. */
static void ask_next(struct arbiter *arbiter)
{
    list_for_each(appeal, &arbiter->appeals, struct appeal, link) {
        if (appeal->flush > arbiter->flushed)
            break;
        if (!arbiter->is_behind)
            return ask_host(arbiter, appeal);
        if (!gives_up(appeal))
            conclude(appeal, -ENOLCK);
    }
    arbiter->served(arbiter);
}

static void host_answered(struct warden_query *query, long result, const void *reply, int fd)
{
    struct arbiter *arbiter = container_of(query, struct arbiter, query);
    struct appeal *appeal = TAKE(arbiter->asked);
    int error = (int)MIN(result, 0);

    if (!error && !gives_up(appeal))
        error = home_catch_up(arbiter->home);
    if (result == sizeof appeal->span)
        memcpy(&appeal->span, reply, sizeof appeal->span);
    conclude(appeal, !error || error == -EAGAIN || error == -ESTALE ? error : -ENOLCK);
    ask_next(arbiter);
}

void arbiter_serve(struct arbiter *arbiter, uint64_t flush, bool failed)
{
    if (!arbiter->home->fs.frozen)
        filesystem_freeze(&arbiter->home->fs);
    arbiter->flushed = flush;
    arbiter->is_behind = failed || home_is_behind(arbiter->home);
    ask_next(arbiter);
}

/* ---- Holders. ---- */

static void holder_closed_on_host(struct appeal *appeal)
{
    struct holder *holder = appeal->holder;

    holder->arbiter->number_taken[holder->number] = false;
    dentry_put(holder->entry);
    heap_free(holder);
}

static void holder_close(struct holder *holder)
{
    list_remove(&holder->link);
    holder->closing = (struct appeal){
        .holder = holder, .action = LOCK_ACTION_CLOSE, .answered = holder_closed_on_host};
    enqueue(holder->arbiter, &holder->closing, true);
}

static void file_closed(struct close_hook *hook)
{
    holder_close(container_of(hook, struct holder, hook));
}

static struct holder *holder_find(struct arbiter *arbiter, const struct inode *inode,
                                  enum lock_kind kind, const void *owner)
{
    list_for_each(holder, &arbiter->holders, struct holder, link)
        if (holder->entry->inode == inode && holder->kind == kind && holder->owner == owner)
            return holder;
    return NULL;
}

/* NULL if there can be no more. */
static struct holder *holder_new(struct arbiter *arbiter, struct file *file,
                                 const struct lock_range *range)
{
    bool *number = memchr(arbiter->number_taken, false, sizeof arbiter->number_taken);
    struct holder *holder = number ? heap_new(struct holder) : NULL;

    if (!holder)
        return NULL;
    *number = true;
    *holder = (struct holder){.arbiter = arbiter,
                              .entry = dentry_get(file->dentry),
                              .kind = range->kind,
                              .owner = range->owner,
                              .number = number - arbiter->number_taken,
                              .hook.closed = file_closed};
    list_append(&arbiter->holders, &holder->link);
    if (range->kind != LOCK_OF_PROCESS)
        list_append(&file->close_hooks, &holder->hook.link);
    inode_note_lock(file_inode(file));
    return holder;
}

/* ---- Calls. ---- */

static void call_answered(struct appeal *appeal)
{
    struct call_appeal *own = container_of(appeal, struct call_appeal, appeal);

    if (own->is_abandoned)
        heap_free(own);
}

static void call_dropped(struct call_note *note)
{
    struct call_appeal *own = container_of(note, struct call_appeal, note);

    own->is_abandoned = true;
    if (!list_linked(&own->appeal.link))
        heap_free(own);
}

/* The current call's. NULL without memory. */
static struct call_appeal *call_appeal(const struct arbiter *arbiter)
{
    uint64_t key = hash_number((uintptr_t)arbiter);
    struct call_note *note = call_find_note(key);
    struct call_appeal *own =
        note ? container_of(note, struct call_appeal, note) : heap_new(struct call_appeal);

    if (own && !note) {
        own->note = (struct call_note){.key = key, .drop = call_dropped};
        call_add_note(&own->note);
    }
    return own;
}

static int make_appeal(struct arbiter *arbiter, struct appeal *appeal, struct file *file,
                       const struct lock_range *range, enum lock_action action)
{
    struct holder *known = holder_find(arbiter, file_inode(file), range->kind, range->owner);
    off_t len = range->last == END_OF_FILE ? 0 : range->last - range->first + 1;

    if (!known && range->type == F_UNLCK)
        return -ESTALE;
    *appeal = (struct appeal){.holder = known ?: holder_new(arbiter, file, range),
                              .action = action,
                              .span = {range->type, range->first, len},
                              .answered = call_answered};
    if (!appeal->holder)
        return -ENOLCK;
    enqueue(arbiter, appeal, !known);
    return 0;
}

/* Parks the call until the host has answered. -ESTALE if the host has no part in it. */
static int consult(struct arbiter *arbiter, struct file *file, const struct lock_range *range,
                   enum lock_action action, struct lock_span *answer)
{
    struct call_appeal *own = call_appeal(arbiter);

    if (!own)
        return -ENOLCK;
    /* An earlier attempt may have asked for something else, as a conversion by flock does. */
    bool is_same = own->is_made && own->type == range->type;

    if (!is_same && !list_linked(&own->appeal.link)) {
        int error = make_appeal(arbiter, &own->appeal, file, range, action);

        if (error)
            return error;
        own->is_made = true;
        own->type = range->type;
        current_call->deadline = NEVER;
    }
    if (list_linked(&own->appeal.link)) {
        bool is_put_off = arbiter->is_behind && own->appeal.flush <= arbiter->flushed;

        return !is_put_off ? call_wait_for_thaw() : range->type == F_UNLCK ? 0 : -ENOLCK;
    }
    own->is_made = false;
    *answer = own->appeal.span;
    return own->appeal.result;
}

static int set_lock(struct lock_manager *manager, struct file *file, const struct lock_range *range)
{
    int error = consult(container_of(manager, struct arbiter, manager), file, range,
                        range->kind == LOCK_WHOLE ? LOCK_ACTION_WHOLE : LOCK_ACTION_SET,
                        &(struct lock_span){0});

    return error == -ESTALE ? 0 : error;
}

static int test_lock(struct lock_manager *manager, struct file *file, struct lock_range *range)
{
    struct lock_span held = {.type = F_UNLCK};
    int error = consult(container_of(manager, struct arbiter, manager), file, range,
                        LOCK_ACTION_TEST, &held);

    *range = (struct lock_range){.type = (short)(error ? F_UNLCK : held.type),
                                 .first = held.start,
                                 .last = held.len ? held.start + (held.len - 1) : END_OF_FILE};
    return error == -ESTALE ? 0 : error;
}

static int wait_for_lock(struct lock_manager *manager)
{
    static struct wait_queue never_woken;

    current_call->deadline = lock_retry_time(call_since());
    return call_wait(&never_woken, WAIT_ANY);
}

static void table_closed(struct lock_manager *manager, const struct inode *inode,
                         const struct fd_table *table)
{
    struct holder *holder =
        holder_find(container_of(manager, struct arbiter, manager), inode, LOCK_OF_PROCESS, table);

    if (holder)
        holder_close(holder);
}

void arbiter_start(struct arbiter *arbiter)
{
    arbiter->manager = (struct lock_manager){set_lock, test_lock, wait_for_lock, table_closed};
    arbiter->home->fs.lock_manager = &arbiter->manager;
    arbiter->query.answered = host_answered;
}

void arbiter_stop(struct arbiter *arbiter)
{
    warden_query_cancel(&arbiter->query);
}
