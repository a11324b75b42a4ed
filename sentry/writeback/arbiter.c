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
 *
 * That is slow, so a run that locks often reserves all the locks, if no other uses any. It then
 * settles them by itself, for a short while. Before the reservation ends, the host gets all the
 * changes, and then the locks as they now stand.
 */
#include "sentry/writeback/arbiter.h"

#include <string.h>

#include "base/heap.h"
#include "vfs/core/freeze.h"
#include "vfs/core/version.h"
#include "vfs/writeback/home.h"

#define RESERVATION_MAX (100 * MILLISECOND)
#define STREAK_MIN      32
#define STREAK_GAP      SECOND

/* One owner of locks on one file. cordon-commit has a descriptor for each. */
struct holder {
    struct list link; /* on `holders`, until the owner closes the file */
    struct arbiter *arbiter;
    struct dentry *entry; /* a reference */
    enum lock_kind kind;
    const void *owner;
    uint32_t number;
    bool is_known;          /* to the host */
    bool is_stale;          /* the host has locks for it that it may have given up */
    off_t untold;           /* the host may lack its locks from here on; or -1 */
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
    return appeal->action == LOCK_ACTION_CLOSE || appeal->action == LOCK_ACTION_END_RESERVATION ||
           appeal->span.type == F_UNLCK;
}

static void conclude(struct appeal *appeal, int result)
{
    list_remove(&appeal->link);
    appeal->result = result;
    appeal->answered(appeal);
}

static struct lock_span span_of(const struct lock_range *range)
{
    return (struct lock_span){range->type, range->first,
                              range->last == END_OF_FILE ? 0 : range->last - range->first + 1};
}

static enum lock_action action_for(enum lock_kind kind)
{
    return kind == LOCK_WHOLE ? LOCK_ACTION_WHOLE : LOCK_ACTION_SET;
}

static void ask_host(struct arbiter *arbiter, struct appeal *appeal)
{
    struct {
        struct changes_request head;
        struct lock_request lock;
        char path[PATH_MAX];
    } request;
    const struct holder *holder = appeal->holder;
    const struct host_file *host = holder ? dentry_node(holder->entry)->host : NULL;
    const char *path = (host ? writeback_path(holder->entry, request.path) : NULL) ?: "";
    size_t size = strlen(path += *path == '/') + 1, len = sizeof request - PATH_MAX + size;

    request.head = (struct changes_request){CHANGES_LOCK, arbiter->share};
    request.lock = (struct lock_request){appeal->action, holder ? holder->number : 0,
                                         host ? host->ino : 0, appeal->span};
    memmove(request.path, path, size);
    arbiter->asked = appeal;
    warden_query_send(&arbiter->query, REQUEST_CHANGES, &request, len, -1);
}

static void told(struct appeal *appeal)
{
    struct arbiter *arbiter = appeal->holder->arbiter;

    if (!appeal->result || appeal->result == -ESTALE)
        return;
    /* The reservation stands in for a lock that the host would not take. */
    appeal->holder->is_stale = true;
    list_remove(&arbiter->reservation.appeal.link);
    timer_arm(&arbiter->reservation.timer, time_now() + RESERVATION_MAX);
}

static struct appeal *telling(struct holder *holder, struct lock_span span)
{
    struct appeal *appeal = &holder->arbiter->reservation.telling;

    holder->is_known = true;
    *appeal = (struct appeal){
        .holder = holder, .action = action_for(holder->kind), .span = span, .answered = told};
    return appeal;
}

/* The next step in ending a reservation. Old locks go first, since new ones may conflict. */
static struct appeal *next_to_tell(struct arbiter *arbiter)
{
    list_for_each(holder, &arbiter->holders, struct holder, link) {
        if (holder->is_stale) {
            holder->is_stale = false;
            holder->untold = 0;
            return telling(holder, (struct lock_span){.type = F_UNLCK});
        }
    }
    list_for_each(holder, &arbiter->holders, struct holder, link) {
        struct lock_range rest = {holder->kind, (void *)holder->owner, .first = holder->untold,
                                  .last = END_OF_FILE};
        const struct lock_range *held =
            holder->untold < 0 ? NULL : lock_first_owned(holder->entry->inode, &rest);

        holder->untold = held && held->last != END_OF_FILE ? held->last + 1 : -1;
        if (held)
            return telling(holder, span_of(held));
    }
    arbiter->reservation.state = RESERVATION_PENDING;
    return &arbiter->reservation.appeal;
}

/* While the host lacks some of this run's changes, the run keeps its locks and gets no more. */
static void ask_next(struct arbiter *arbiter)
{
    list_for_each(appeal, &arbiter->appeals, struct appeal, link) {
        if (appeal->flush > arbiter->flushed)
            break;
        if (!arbiter->is_behind)
            return ask_host(arbiter, appeal->action == LOCK_ACTION_END_RESERVATION
                                         ? next_to_tell(arbiter)
                                         : appeal);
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

    if (!error && !gives_up(appeal) && appeal != &arbiter->reservation.telling)
        error = home_catch_up(arbiter->home);
    if (result == sizeof appeal->span)
        memcpy(&appeal->span, reply, sizeof appeal->span);
    if (error && error != -EAGAIN && error != -EBUSY && error != -ESTALE)
        error = -ENOLCK;
    conclude(appeal, error);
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

/* ---- Reservations. ---- */

static void reservation_ended(struct appeal *appeal)
{
    container_of(appeal, struct reservation, appeal)->state = RESERVATION_NONE;
}

static void end_reservation(struct timer *timer)
{
    struct arbiter *arbiter = container_of(timer, struct arbiter, reservation.timer);

    arbiter->reservation.appeal =
        (struct appeal){.action = LOCK_ACTION_END_RESERVATION, .answered = reservation_ended};
    enqueue(arbiter, &arbiter->reservation.appeal, false);
}

/* After any error but a refusal, the host may have granted it all the same. */
static void reservation_answered(struct appeal *appeal)
{
    struct reservation *reservation = container_of(appeal, struct reservation, appeal);

    if (appeal->result)
        reservation->streak = 0;
    else
        reservation->state = RESERVATION_GRANTED;
    if (appeal->result == -EAGAIN)
        reservation->state = RESERVATION_NONE;
    else
        timer_arm(&reservation->timer, time_now() + RESERVATION_MAX);
}

/* For each call. It asks for a reservation, if that would pay. */
static bool settles_alone(struct arbiter *arbiter)
{
    struct reservation *reservation = &arbiter->reservation;
    nanos now = time_now();

    reservation->streak = now - reservation->last_call < STREAK_GAP ? reservation->streak + 1 : 0;
    reservation->last_call = now;
    if (reservation->state == RESERVATION_NONE && reservation->streak >= STREAK_MIN) {
        reservation->state = RESERVATION_PENDING;
        reservation->appeal =
            (struct appeal){.action = LOCK_ACTION_RESERVE, .answered = reservation_answered};
        enqueue(arbiter, &reservation->appeal, false);
    } else if (reservation->state == RESERVATION_GRANTED && list_empty(&arbiter->appeals)) {
        reservation->state = RESERVATION_IN_USE;
    }
    return reservation->state == RESERVATION_IN_USE;
}

/* ---- Holders. ---- */

static void holder_free(struct holder *holder)
{
    holder->arbiter->number_taken[holder->number] = false;
    dentry_put(holder->entry);
    heap_free(holder);
}

static void holder_closed_on_host(struct appeal *appeal)
{
    holder_free(appeal->holder);
}

static void holder_close(struct holder *holder)
{
    struct arbiter *arbiter = holder->arbiter;
    struct appeal *ending = &arbiter->reservation.appeal;

    list_remove(&holder->link);
    holder->closing = (struct appeal){
        .holder = holder, .action = LOCK_ACTION_CLOSE, .answered = holder_closed_on_host};
    if (holder->is_known)
        enqueue(arbiter, &holder->closing, true);
    else
        holder_free(holder);
    /* Its last stores may have come after the flush that the reservation's end is waiting for. */
    if (arbiter->reservation.state == RESERVATION_IN_USE && list_linked(&ending->link)) {
        list_remove(&ending->link);
        enqueue(arbiter, ending, false);
    }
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
                              .untold = -1,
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

    if (!known && range->type == F_UNLCK)
        return -ESTALE;
    *appeal = (struct appeal){.holder = known ?: holder_new(arbiter, file, range),
                              .action = action,
                              .span = span_of(range),
                              .answered = call_answered};
    if (!appeal->holder)
        return -ENOLCK;
    appeal->holder->is_known = true;
    enqueue(arbiter, appeal, !known);
    return 0;
}

/* Sets the current call's deadline, and returns a queue on which to wait for that. */
static struct wait_queue *time_to_ask_again(void)
{
    static struct wait_queue never_woken;

    current_call->deadline = lock_retry_time(call_since());
    return &never_woken;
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
    if (own->appeal.result == -EBUSY)
        return call_wait_uninterruptible(time_to_ask_again());
    *answer = own->appeal.span;
    return own->appeal.result;
}

static int note_for_later(struct arbiter *arbiter, struct file *file,
                          const struct lock_range *range)
{
    struct holder *holder = holder_find(arbiter, file_inode(file), range->kind, range->owner);

    if (!holder && range->type == F_UNLCK)
        return 0;
    if ((arbiter->is_behind && range->type != F_UNLCK) ||
        !(holder = holder ?: holder_new(arbiter, file, range)))
        return -ENOLCK;
    holder->is_stale = holder->is_known;
    holder->untold = 0;
    return 0;
}

static int set_lock(struct lock_manager *manager, struct file *file, const struct lock_range *range)
{
    struct arbiter *arbiter = container_of(manager, struct arbiter, manager);
    int error = settles_alone(arbiter) ? note_for_later(arbiter, file, range)
                                       : consult(arbiter, file, range, action_for(range->kind),
                                                 &(struct lock_span){0});

    return error == -ESTALE ? 0 : error;
}

static int test_lock(struct lock_manager *manager, struct file *file, struct lock_range *range)
{
    struct arbiter *arbiter = container_of(manager, struct arbiter, manager);
    struct lock_span held = {.type = F_UNLCK};
    int error = settles_alone(arbiter) ? 0 : consult(arbiter, file, range, LOCK_ACTION_TEST, &held);

    *range = (struct lock_range){.type = (short)(error ? F_UNLCK : held.type),
                                 .first = held.start,
                                 .last = held.len ? held.start + (held.len - 1) : END_OF_FILE};
    return error == -ESTALE ? 0 : error;
}

static int wait_for_lock(struct lock_manager *manager)
{
    return call_wait(time_to_ask_again(), WAIT_ANY);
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
    arbiter->reservation.timer.fire = end_reservation;
}

void arbiter_stop(struct arbiter *arbiter)
{
    warden_query_cancel(&arbiter->query);
}
