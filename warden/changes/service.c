/* Receives change sets from the sentry, and writes through the shares that are kept in step. */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/statvfs.h>

#include "base/host/message.h"
#include "helpers/commit/commit.h"
#include "helpers/commit/guard/guard.h"
#include "warden/changes/changes.h"
#include "warden/changes/share.h"
#include "warden/confine/guests.h"
#include "warden/plan/plan.h"
#include "warden/services/service.h"

#define PIPE_BYTES MIB

#define GRACE_PER_MIB (500 * MILLISECOND)

/* A set that is smaller is written too quickly to be worth stopping the sandbox for. */
#define BRIEF_BYTES   MIB
#define BRIEF_CHANGES 64

struct list shares;
static bool handed_over;
static uint64_t uncredited, credited; /* bytes that have come */
static uint64_t largest_limit;

static struct globs globs_of(struct words words)
{
    return (struct globs){words.items, words.count};
}

/* What can be sent was in memory, or else was moved within the share. */
static uint64_t size_limit(const struct share *share)
{
    struct statvfs fs;

    if (share->keeping == KEEP_IF_SMALL)
        return KEEP_IF_SMALL_BYTES;

    bool known = !statvfs(share->site.path, &fs);

    return 2 * sandbox_plan()->limits.memory +
           (known ? (fs.f_blocks - fs.f_bfree) * fs.f_frsize : 0);
}

/* `text` may be NULL. The path in it ends at any of `ends`. */
static void add_path(struct words *paths, const char *text, const char *ends)
{
    static const char *directory;

    if (!text)
        return;
    directory = directory ?: getcwd(NULL, 0) ?: "";
    words_add(paths, word_printf("%s/%.*s", *text == '/' ? "" : directory, (int)strcspn(text, ends),
                                 text));
}

static void add_paths(struct words *paths, struct words texts, const char *ends)
{
    for (size_t i = 0; i < texts.count; i++)
        add_path(paths, texts.items[i], ends);
}

static void note_own_files(struct site *site, const struct options *options)
{
    const char *const named[] = {options->audit, options->report, options->save_changes,
                                 options->socket, options->image};
    char *approver = word_printf("%s", options->approver ?: "");
    struct stat st;

    for (size_t i = 0; i < ARRAY_SIZE(named); i++)
        add_path(&site->own_files, named[i], "");
    add_path(&site->own_files, options->image, ":");
    add_paths(&site->own_files, options->policies, "");
    add_paths(&site->own_files, options->layers, "");
    add_paths(&site->own_files, options->env_files, "");
    for (const char *word; (word = strsep(&approver, " \t\n'\";&|<>()"));)
        if (stat(word, &st) == 0 && S_ISREG(st.st_mode))
            add_path(&site->own_files, word, "");
}

static void note_shared_paths(struct site *site, const struct options *options)
{
    add_path(&site->shared_paths, options->workspace, "");
    add_path(&site->shared_paths, options->rootfs, "");
    add_paths(&site->shared_paths, options->volumes, ":");
}

int share_open_site(struct share *share)
{
    const struct view *view = &sandbox_plan()->view;
    const struct options *options = sandbox_plan()->options;
    struct site *site = &share->site;

    site->in_step = share->keeping == KEEP_IN_STEP;
    site->secrets = (struct secrets){globs_of(options->hide), globs_of(options->show)};
    site->release = globs_of(options->release);
    note_own_files(site, options);
    note_shared_paths(site, options);
    for (const struct view_entry *entry = view->entries; entry < view->entries + view->count;
         entry++) {
        bool is_mount = entry->launch.kind == ENTRY_HOST || entry->launch.kind == ENTRY_MEMORY;

        if (is_mount && entry > &view->entries[share->number] &&
            path_is_within(entry->path, site->guest_path) && entry->path[strlen(site->guest_path)])
            words_add(&site->covered, entry->path + strlen(site->guest_path) + 1);
        if (entry->role == ROLE_REPOSITORY && share->role == ROLE_WORKSPACE)
            site->git_directory = entry->host_path;
    }

    int error = site_open(site);

    if (error)
        return complain_errno(error, "cannot open %s", site->path);
    share->has_site = true;
    return 0;
}

static int add_share(const struct view *view, uint32_t number, const struct options *options)
{
    const struct view_entry *entry = &view->entries[number];
    struct share *share = memset(word_alloc(sizeof *share), 0, sizeof *share);

    share->number = number;
    share->keeping = entry->launch.keeping;
    share->role = entry->role;
    share->prefix = entry->role == ROLE_WORKSPACE
                        ? ""
                        : word_printf("%s/", entry->role == ROLE_ROOT ? "" : entry->host_path);
    share->site.path = entry->role == ROLE_ROOT ? "/" : entry->host_path;
    share->site.guest_path = entry->path;
    share->site.guarded = entry->launch.guarded;
    share->pipe.fd = -1;
    share->spool = SPOOL_EMPTY;
    share->step = CHANGES_RECEIPTS;
    list_append(&shares, &share->link);

    bool is_needed = share->keeping == KEEP_ON_REQUEST
                         ? options_live(options) && entry->role != ROLE_VOLUME
                         : share->keeping != KEEP_IF_SMALL && entry->role != ROLE_ROOT;
    int error = is_needed ? share_open_site(share) : 0;

    if (share->has_site && share->site.in_step && !share->site.file_name)
        spool_offer(share->site.path);
    if (share->has_site && share->site.guarded)
        store_remind(&share->site);
    return error;
}

static int start(struct service_setup *setup)
{
    const struct view *view = &sandbox_plan()->view;
    int error = 0;

    if (setup->options->container)
        spool_leave_no_trace();
    for (uint32_t i = 0; !error && i < view->count; i++)
        if (view->entries[i].launch.keeping != KEEP_NOTHING)
            error = add_share(view, i, setup->options);
    return error ?: ending_prepare(setup->options);
}

static void stop_reading(struct share *share)
{
    if (share->pipe.fd < 0)
        return;
    watch_stop(&share->pipe);
    close(share->pipe.fd);
    share->pipe.fd = -1;
}

/* False once there is nothing more for now. */
static bool read_some(struct share *share)
{
    long len = share->pipe.fd < 0 ? 0 : spool_fill(&share->spool, share->pipe.fd);

    if (len > 0 && share->spool.size > share->size_limit)
        len = -EFBIG;
    uncredited += MAX(len, 0);
    if (len > 0 || len == -EAGAIN)
        return len > 0;
    share->error = share->error ?: (int)len;
    stop_reading(share);
    return false;
}

static void pipe_ready(struct watch *watch, unsigned events)
{
    read_some(container_of(watch, struct share, pipe));
}

static bool expects(const struct share *share, enum changes_step step)
{
    if (share->end != END_AWAITED || share->pipe.fd >= 0)
        return false;
    if (step == CHANGES_ASKED)
        return share->asker;
    return step == CHANGES_OFFER ? share->keeping == KEEP_IN_STEP
                                 : share->keeping != KEEP_ON_REQUEST;
}

/* Returns the sentry's end of the pipe. */
static int begin_set(struct share *share, enum changes_step step)
{
    int ends[2];

    if (!expects(share, step))
        return -EPERM;
    spool_release(&share->spool);
    share->step = step;
    share->error = 0;
    share->size_limit = size_limit(share);
    largest_limit = MAX(largest_limit, share->size_limit);
    handed_over |= step == CHANGES_FINAL;
    if (pipe2(ends, O_CLOEXEC))
        return share->error = -errno;
    fcntl(ends[0], F_SETFL, O_NONBLOCK);
    fcntl(ends[0], F_SETPIPE_SZ, PIPE_BYTES);
    share->pipe = (struct watch){.fd = ends[0], .ready = pipe_ready};
    if (!(share->error = watch_set(&share->pipe, EPOLLIN)))
        return ends[1];
    stop_reading(share);
    close(ends[1]);
    return share->error;
}

static int receipt_error(const struct change *change)
{
    switch (change->fate) {
    case FATE_DONE:
        return 0;
    case FATE_FAILED:
        return change->error;
    case FATE_CONFLICT:
        return change->error == RECEIPT_OVERTAKEN ? RECEIPT_OVERTAKEN : -ESTALE;
    case FATE_HELD:
        return RECEIPT_HELD;
    case FATE_HIDDEN:
        return -EPERM;
    default:
        return -EIO;
    }
}

static int write_receipts(const struct change_set *set)
{
    int fd = memfd_create("receipts", MFD_CLOEXEC);
    FILE *out = fd < 0 ? NULL : fdopen(fcntl(fd, F_DUPFD_CLOEXEC, 0), "w");

    for (size_t i = 0; out && i < set->record_count; i++) {
        const struct change *change = set->records[i].change;
        struct change_receipt receipt = {change->host_stamp, receipt_error(change),
                                         change->owner_differs, change->amended, change->appended};

        (void)fwrite(&receipt, sizeof receipt, 1, out);
    }
    if (out && fclose(out) == 0)
        return fd;
    fd_close_at(&fd);
    return -ENOMEM;
}

/* Returns the receipts, if it has written to the host. */
static int end_set(struct share *share)
{
    AUTO_SET struct change_set set = {0};
    bool written = false;

    if (share->end != END_AWAITED || share->step == CHANGES_RECEIPTS)
        return -EPERM;
    while (read_some(share))
        continue;
    stop_reading(share);

    enum changes_step step = share->step;
    int error = share->error
                    ?: share->spool.fd < 0 ? -EBADMSG
                                           : change_set_load(&set, share->spool.fd);

    share->step = CHANGES_RECEIPTS;
    if (step == CHANGES_FINAL) {
        share->end = END_SENT;
        share->error = error;
        share->last = set;
        set = (struct change_set){0};
        return -ENODATA;
    }
    spool_release(&share->spool);
    if (set.size > BRIEF_BYTES || set.count > BRIEF_CHANGES)
        guests_freeze(FREEZE_WARDEN_BUSY);
    error = error ?: guard_judge(&share->site, &set);
    if (step == CHANGES_ASKED)
        written = TAKE(share->asker)(share, &set, error);
    else
        written = !(error = error ?: commit_run(&share->site, &set));
    if (written && step == CHANGES_OFFER)
        review_overtaken(&share->site, &set, share->prefix);
    guests_thaw(FREEZE_WARDEN_BUSY);
    return written ? write_receipts(&set) : error ?: -ENODATA;
}

static int sync_share(struct share *share, const struct request *request)
{
    const char *path = (const char *)request->payload + sizeof(struct changes_request);
    size_t size = request->len - sizeof(struct changes_request);

    if (share->keeping != KEEP_IN_STEP || (size && path[size - 1]))
        return -EPERM;

    int error = site_sync(&share->site, size ? path + (*path == '/') : NULL);

    site_leave(&share->site);
    return error;
}

/* The two steps by which a share ends without a set. */
static void end_unsent(struct share *share, enum changes_step step)
{
    if (share->end == END_AWAITED &&
        share->keeping == (step == CHANGES_NONE ? KEEP_IF_SMALL : KEEP_ON_REQUEST))
        share->end = step == CHANGES_NONE ? END_NONE : END_DROPPED;
}

struct share *share_in_role(enum share_role role)
{
    shares_for_each(share)
        if (share->role == role)
            return share;
    return NULL;
}

static struct share *share_of(const struct request *request)
{
    const struct changes_request *asked = request->payload;

    shares_for_each(share)
        if (request->len >= sizeof *asked && share->number == asked->share)
            return share;
    return NULL;
}

void serve_changes(struct request *request)
{
    const struct changes_request *asked = request->payload;
    struct share *share = share_of(request);

    if (!share || asked->step > CHANGES_DROPPED) {
        link_reply(request, -EINVAL, NULL, 0, -1);
    } else if (asked->step == CHANGES_NONE || asked->step == CHANGES_DROPPED) {
        end_unsent(share, asked->step);
    } else if (asked->step == CHANGES_SYNC) {
        link_reply(request, sync_share(share, request), NULL, 0, -1);
    } else {
        AUTO_CLOSE int fd =
            asked->step == CHANGES_RECEIPTS ? end_set(share) : begin_set(share, asked->step);

        link_reply(request, MIN(fd, 0), NULL, 0, MAX(fd, -1));
    }
}

const struct service changes_service = {.start = start};

int share_ask(struct share *share,
              bool (*asker)(struct share *share, struct change_set *set, int error))
{
    int error = link_event(EVENT_CHANGES, 0, 0, &share->number, sizeof share->number, -1);

    share->asker = error ? NULL : asker;
    return error;
}

bool changes_tracked(void)
{
    return !list_empty(&shares);
}

bool changes_handed_over(void)
{
    return handed_over;
}

bool changes_awaited(void)
{
    shares_for_each(share)
        if (share->keeping != KEEP_ON_REQUEST && share->end == END_AWAITED)
            return true;
    return false;
}

void changes_reset_credit(void)
{
    uncredited = credited = 0;
}

nanos changes_take_credit(void)
{
    /* Past the size of a set that was on its way and of the last, sending earns nothing. */
    uint64_t bytes = MIN(uncredited, 2 * largest_limit - credited);

    uncredited = 0;
    credited += bytes;
    return (nanos)(bytes / KIB) * (GRACE_PER_MIB / (nanos)KIB);
}
