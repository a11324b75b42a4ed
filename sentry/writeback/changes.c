/*
 * Sending a share's changes takes two requests: one for a descriptor to write the set to, and one
 * for the receipts, which come when the host has been written. Between the two the share is frozen
 * (vfs/core/freeze.h), so the receipts are about the tree as it still is. The lock is not held.
 */
#include "sentry/writeback/changes.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "abi/warden/client.h"
#include "base/heap.h"
#include "sentry/fast/fast_paths.h"
#include "sentry/mm/mapped_files.h"
#include "sentry/writeback/arbiter.h"
#include "sentry/writeback/exporter.h"
#include "sentry/writeback/turn.h"
#include "vfs/core/freeze.h"
#include "vfs/core/version.h"
#include "vfs/writeback/rebase.h"

/* How long a change to a share that is kept in step may wait, and how much of the time that takes.
 */
#define STEP_DELAY (100 * MILLISECOND)
#define STEP_SHARE 10

/*
 * A change that waits can cross another writer's. So changes go before their calls return, for as
 * long as that keeps within the same share of the time. This is how far they may run ahead of it.
 */
#define PROMPT_CREDIT (250 * MILLISECOND)

#define FLUSHES_MAX 4 /* for one call, which others could otherwise keep waiting for ever */

struct share {
    struct list link;
    struct dentry *root;
    uint32_t number;
    enum keeping keeping;
    struct writeback writeback;
    struct flusher flusher;
    struct arbiter arbiter; /* these two are unused unless it is a home */
    struct turn turn;
    struct timer timer;
    nanos delay;
    nanos paid_until; /* for the sets that were hurried */
    bool hurried;

    /* Flushes are numbered as they are asked for, and a set covers all before it is written. */
    uint64_t wanted, sent, flushed;
    int error;  /* of the last set */
    bool asked; /* the warden wants a set */
    struct work start;
    bool unchecked; /* first, what is no longer mapped must be let go, to leave memory */
    struct call checking;

    /* The set that is under way. */
    enum changes_step step;
    struct warden_query query;
    struct exporter exporter;
    nanos began;
};

static struct list shares;
static uint64_t last_flush;
static bool is_ending;

static struct overlay *overlay_of(const struct share *share)
{
    return node_overlay(dentry_node(share->root));
}

static void each_change(const struct share *share, void (*visit)(struct dentry *entry))
{
    list_for_each(entry, &overlay_of(share)->changes, struct dentry, link)
        visit(entry);
}

static void ask(struct share *share, enum changes_step step,
                void (*answered)(struct warden_query *query, long result, const void *reply,
                                 int fd))
{
    struct changes_request request = {step, share->number};

    share->step = step;
    share->query.answered = answered;
    warden_query_send(&share->query, REQUEST_CHANGES, &request, sizeof request, -1);
}

static void thaw(struct share *share)
{
    share->flushed = share->sent;
    filesystem_thaw(&overlay_of(share)->fs);
    if (share->asked || share->wanted > share->flushed)
        loop_schedule(&share->start);
    if (share->keeping != KEEP_IN_STEP)
        return;

    nanos now = time_now(), cost = STEP_SHARE * (now - share->began);

    /* One that had to go, credit or none, leaves no more debt than its own. */
    if (share->hurried)
        share->paid_until = MIN(MAX(share->paid_until, now), now + PROMPT_CREDIT) + cost;
    share->hurried = false;
    share->delay = MAX(STEP_DELAY, cost);

    /* A file that is open or mapped can change without the sentry's hearing of it. */
    if (!list_empty(&overlay_of(share)->changes) && !share->timer.armed)
        timer_arm(&share->timer, now + share->delay);
}

static void arbiter_served(struct arbiter *arbiter)
{
    thaw(container_of(arbiter, struct share, arbiter));
}

static void finish_sending(struct share *share)
{
    if (!share->arbiter.home || is_ending)
        return thaw(share);
    turn_note_flush(&share->turn);
    arbiter_serve(&share->arbiter, share->sent, share->error);
}

static void receipts_came(struct warden_query *query, long result, const void *reply, int receipts)
{
    struct share *share = container_of(query, struct share, query);

    if (share->exporter.export.wants_receipts)
        each_change(share, writeback_after_commit);
    share->error = share->error ?: receipts >= 0 ? 0 : result < 0 ? (int)result : -ENFILE;
    if (!share->error && share->exporter.export.wants_receipts) {
        share->error = export_settle(&share->exporter.export, receipts);
        each_change(share, writeback_retire);
    }
    if (receipts >= 0)
        close(receipts);
    export_release(&share->exporter.export);
    finish_sending(share);
}

static void set_written(struct exporter *exporter, int error)
{
    struct share *share = container_of(exporter, struct share, exporter);

    share->error = error;
    ask(share, CHANGES_RECEIPTS, receipts_came);
}

static void pipe_came(struct warden_query *query, long result, const void *reply, int pipe)
{
    struct share *share = container_of(query, struct share, query);

    share->exporter.export =
        (struct export){.root = share->root, .wants_receipts = share->step != CHANGES_FINAL};
    share->sent = share->wanted;
    if (share->exporter.export.wants_receipts)
        each_change(share, writeback_before_commit);
    /* No write may be promised to a frozen share, even to a file that has lost its name there. */
    if (share->step == CHANGES_ASKED) {
        versions_outdate_all();
        journals_replay();
    }
    filesystem_freeze(&overlay_of(share)->fs);
    if (pipe >= 0)
        exporter_start(&share->exporter, pipe, !is_ending);
    else
        set_written(&share->exporter, result < 0 ? (int)result : -ENFILE);
}

static bool is_memfd_in(const struct node *node, const void *overlay)
{
    return node_overlay(node) == overlay && node->contents.memfd;
}

static int check_mappings(struct call *call)
{
    struct share *share = container_of(call, struct share, checking);
    int wait = mapped_files_check(is_memfd_in, overlay_of(share));

    share->unchecked = wait;
    if (!wait)
        loop_schedule(&share->start);
    return wait;
}

static void start_sending(struct work *work)
{
    struct share *share = container_of(work, struct share, start);

    if (share->query.is_open || overlay_of(share)->fs.frozen)
        return;
    if (share->unchecked) {
        call_run(&share->checking, check_mappings);
        return;
    }
    share->began = time_now();
    if (share->asked) {
        share->asked = false;
        ask(share, CHANGES_ASKED, pipe_came);
    } else if (share->wanted > share->flushed && export_is_due(share->root)) {
        ask(share, CHANGES_OFFER, pipe_came);
    } else if (share->wanted > share->flushed) {
        each_change(share, writeback_retire);
        share->sent = share->wanted;
        share->error = 0;
        finish_sending(share);
    }
}

static uint64_t want_flush(struct share *share)
{
    loop_schedule(&share->start);
    return share->wanted = ++last_flush;
}

static uint64_t want_flush_for_arbiter(struct arbiter *arbiter, bool unmaps)
{
    struct share *share = container_of(arbiter, struct share, arbiter);

    share->unchecked |= unmaps;
    return want_flush(share);
}

static void want_flush_for_turn(struct turn *turn)
{
    want_flush(container_of(turn, struct share, turn));
}

static void changes_asked(const struct message_header *header, const void *payload, size_t len,
                          int fd)
{
    list_for_each(share, &shares, struct share, link) {
        if (len == sizeof share->number && memcmp(payload, &share->number, len) == 0) {
            share->asked = share->unchecked = true;
            loop_schedule(&share->start);
        }
    }
}

/* ---- Calls that wait for the host. ---- */

/* What a call needs of a share, after the flush. */
enum need {
    NEED_FLUSH,
    NEED_FILE_SYNCED,
    NEED_MAPPINGS_SYNCED,
    NEED_ALL_SYNCED,
    NEED_FLUSH_FIRST, /* before its handler can go on */
};

struct waiting {
    struct call_note note;
    struct share *share;
    enum need need;
    struct dentry *entry; /* a reference, or NULL */
    uint64_t flush;
    unsigned flushes;
};

/* Has the host sync its copy of `entry`, or with NULL its whole file system. */
static long sync_on_host(const struct share *share, const struct dentry *entry)
{
    struct {
        struct changes_request head;
        char path[PATH_MAX];
    } request = {.head = {CHANGES_SYNC, share->number}};
    const char *path = entry ? writeback_path(entry, request.path) : NULL;
    size_t size = path ? strlen(path) + 1 : 0;
    int refusal = entry ? dentry_node(entry)->writeback->refusal : 0;

    /* A held file is synced as one in the workspace is: the program may be about to rename it. */
    if (refusal)
        return refusal == RECEIPT_HELD ? 0 : refusal;
    if (path)
        memmove(request.path, path, size);
    return warden_await(
        REQUEST_CHANGES,
        &(struct warden_exchange){.request = &request, .request_len = sizeof request.head + size});
}

static long sync_mappings(const struct share *share)
{
    long error = 0;

    /* What is mapped stays on the list. */
    list_for_each(entry, &overlay_of(share)->changes, struct dentry, link)
        if (entry->inode && S_ISREG(entry->inode->mode) &&
            dentry_node(entry)->contents.stores_unseen)
            error = error ?: sync_on_host(share, entry);
    return error;
}

static long finish_waiting(struct call_note *note)
{
    struct waiting *waiting = container_of(note, struct waiting, note);
    const struct share *share = waiting->share;

    if (share->flushed < waiting->flush)
        return call_wait_for_thaw();
    if (waiting->need == NEED_FLUSH || waiting->need == NEED_FLUSH_FIRST)
        return 0;
    if (waiting->flush && share->error)
        return share->error;
    waiting->flush = 0; /* a later set's error is not this call's */
    return waiting->need == NEED_MAPPINGS_SYNCED ? sync_mappings(share)
                                                 : sync_on_host(share, waiting->entry);
}

static void drop_waiting(struct call_note *note)
{
    struct waiting *waiting = container_of(note, struct waiting, note);

    dentry_put(waiting->entry);
    heap_free(waiting);
}

/* The current call's note of this need. NULL without memory. */
static struct waiting *waiting_for(struct share *share, enum need need, struct dentry *entry)
{
    uint64_t key = hash_number((uintptr_t)(entry ?: (void *)share) + need);
    struct call_note *note = call_find_note(key);
    struct waiting *waiting =
        note ? container_of(note, struct waiting, note) : heap_new(struct waiting);

    if (waiting && !note) {
        *waiting =
            (struct waiting){.note = {.key = key, .drop = drop_waiting, .finish = finish_waiting},
                             .share = share,
                             .need = need,
                             .entry = entry ? dentry_get(entry) : NULL};
        call_add_note(&waiting->note);
    }
    return waiting;
}

static int require(struct share *share, enum need need, struct dentry *entry)
{
    uint64_t flush = want_flush(share);
    struct waiting *waiting = current_call ? waiting_for(share, need, entry) : NULL;

    if (waiting)
        waiting->flush = flush;
    return waiting || !current_call ? 0 : -ENOMEM;
}

static void hurry(struct flusher *flusher)
{
    struct share *share = container_of(flusher, struct share, flusher);

    share->hurried = share->unchecked = true;
    require(share, NEED_FLUSH, NULL);
}

static int sync_entry(struct flusher *flusher, struct dentry *entry)
{
    return entry->deleted
               ? 0
               : require(container_of(flusher, struct share, flusher), NEED_FILE_SYNCED, entry);
}

static int flush(struct flusher *flusher)
{
    struct share *share = container_of(flusher, struct share, flusher);
    struct waiting *waiting = current_call ? waiting_for(share, NEED_FLUSH_FIRST, NULL) : NULL;

    if (!waiting)
        return current_call ? -ENOMEM : 0;
    if (share->flushed >= waiting->flush) {
        if (waiting->flushes++ >= FLUSHES_MAX)
            return 0;
        waiting->flush = want_flush(share);
    }
    return call_wait_for_thaw();
}

static int take_turn(struct flusher *flusher)
{
    return turn_take(&container_of(flusher, struct share, flusher)->turn);
}

int changes_sync(bool only_mappings)
{
    enum need need = only_mappings ? NEED_MAPPINGS_SYNCED : NEED_ALL_SYNCED;
    int error = 0;

    list_for_each(share, &shares, struct share, link)
        if (share->keeping == KEEP_IN_STEP)
            error = error ?: require(share, need, NULL);
    return error;
}

uint64_t changes_flush(void)
{
    uint64_t first = last_flush + 1;

    list_for_each(share, &shares, struct share, link)
        if (share->keeping == KEEP_IN_STEP)
            want_flush(share);
    return first;
}

bool changes_are_flushed(uint64_t flush)
{
    list_for_each(share, &shares, struct share, link)
        if (share->keeping == KEEP_IN_STEP && share->flushed < flush)
            return false;
    return true;
}

/* ---- A share's life. ---- */

static void step_due(struct timer *timer)
{
    struct share *share = container_of(timer, struct share, timer);

    share->unchecked = true;
    want_flush(share);
}

/* A repository goes as a whole, so it should not be sent at each step that git takes. */
static bool git_is_at_work(const struct share *share)
{
    list_for_each(entry, &overlay_of(share)->changes, struct dentry, link) {
        for (const struct dentry *at = entry; !at->is_root; at = at->parent)
            if (strcmp(strrchr(at->name, '.') ?: "", ".git") == 0)
                return true;
    }
    return false;
}

static void overlay_changed(struct flusher *flusher)
{
    struct share *share = container_of(flusher, struct share, flusher);
    nanos now = time_now();

    if (!share->timer.armed)
        timer_arm(&share->timer, now + share->delay);
    /* While it is frozen, what is recorded is not the guest's doing. */
    if (overlay_of(share)->fs.frozen || share->paid_until >= now + PROMPT_CREDIT)
        return;
    if (!share->arbiter.home && git_is_at_work(share))
        share->paid_until = now + PROMPT_CREDIT + STEP_DELAY;
    else
        hurry(flusher);
}

static void join_other_runs(struct share *share)
{
    share->turn = (struct turn){
        .home = overlay_of(share), .share = share->number, .want_flush = want_flush_for_turn};
    share->arbiter = (struct arbiter){.home = overlay_of(share),
                                      .share = share->number,
                                      .want_flush = want_flush_for_arbiter,
                                      .served = arbiter_served};
    arbiter_start(&share->arbiter);
}

int changes_track(struct dentry *root, uint32_t number, enum keeping keeping, bool is_live)
{
    struct share *share = heap_new(struct share);

    if (!share)
        return -ENOMEM;
    *share = (struct share){.root = root,
                            .number = number,
                            .keeping = keeping,
                            .flusher = {overlay_changed, hurry, sync_entry, flush, take_turn},
                            .start.run = start_sending,
                            .exporter.done = set_written,
                            .timer.fire = step_due,
                            .delay = STEP_DELAY};
    share->writeback.sends_fifos = number == 0 && keeping == KEEP_AT_END; /* the root */
    share->writeback.host_in_reach = number != 0 || keeping == KEEP_IN_STEP;
    share->writeback.merges =
        number != 0 && keeping != KEEP_IN_STEP && (keeping != KEEP_ON_REQUEST || is_live);
    if (keeping == KEEP_IN_STEP)
        share->writeback.flusher = &share->flusher;
    if (overlay_of(share)->host.is_home)
        join_other_runs(share);
    list_append(&shares, &share->link);
    warden_on_event(EVENT_CHANGES, changes_asked);
    return writeback_start(&share->writeback, root);
}

static void tell(const struct share *share, enum changes_step step)
{
    struct changes_request request = {step, share->number};

    warden_tell(REQUEST_CHANGES, 0, &request, sizeof request);
}

void changes_send_last(void)
{
    current_call = NULL; /* it will never run again, so nothing below may park it */
    is_ending = true;
    list_for_each(share, &shares, struct share, link) {
        arbiter_stop(&share->arbiter);
        exporter_finish(&share->exporter);
    }
    list_for_each(share, &shares, struct share, link) {
        warden_query_wait(&share->query);
        share->writeback.is_ending = true;
        if (share->keeping != KEEP_ON_REQUEST && !export_is_due(share->root))
            tell(share, CHANGES_NONE);
        else if (share->keeping != KEEP_ON_REQUEST)
            ask(share, CHANGES_FINAL, pipe_came);
        else if (export_is_due(share->root) && !share->writeback.all_offered) /* and so kept */
            tell(share, CHANGES_DROPPED);
        warden_query_wait(&share->query);
    }
}
