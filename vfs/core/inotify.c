/*
 * A watch hangs from its inode, and an event is copied into the queue of each instance that wants
 * it. A queue that is full, or has no memory, owes its reader one IN_Q_OVERFLOW instead.
 */
#include "vfs/core/inotify.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <string.h>
#include <sys/inotify.h>
#include <sys/ioctl.h>

#include "base/heap.h"
#include "vfs/core/dnotify.h"
#include "vfs/core/event_file.h"
#include "vfs/core/name_cache.h"
#include "vfs/core/version.h"

#define QUEUED_MAX    16384
#define INSTANCES_MAX 1024

struct inotify {
    struct event_file base;
    struct list watches, events;
    struct hash_table by_wd;
    int last_wd;
    size_t event_count;
    bool overflowed; /* events were lost after the last that is queued */
};

struct inotify_watch {
    struct list on_inode, on_instance;
    struct hash_node by_wd;
    struct inotify *instance;
    struct dentry *dentry; /* owned, so that a host file's node stays the same one */
    int wd;
    uint32_t mask;
};

struct queued_event {
    struct list link;
    size_t size;
    _Alignas(struct inotify_event) char bytes[];
};

struct report {
    uint32_t mask, cookie;
    const char *name;
    bool unlinked; /* it concerns a name that is gone */
};

static size_t instance_count;

static struct queued_event *event_new(int wd, const struct report *report)
{
    const char *name = report->name ?: "";
    size_t name_len = strlen(name);
    struct inotify_event header = {
        .wd = wd,
        .mask = report->mask,
        .cookie = report->cookie,
        .len = name_len ? align_up(name_len + 1, sizeof header) : 0,
    };
    struct queued_event *event = heap_alloc(sizeof *event + sizeof header + header.len);

    if (!event)
        return NULL;
    event->size = sizeof header + header.len;
    memcpy(mempcpy(event->bytes, &header, sizeof header), name, name_len);
    return event;
}

static void append(struct inotify *instance, struct queued_event *event)
{
    list_append(&instance->events, &event->link);
    instance->event_count++;
}

static void queue_overflow(struct inotify *instance)
{
    struct queued_event *event = event_new(-1, &(struct report){.mask = IN_Q_OVERFLOW});

    if (event) {
        append(instance, event);
        instance->overflowed = false;
    }
}

static void enqueue(struct inotify *instance, int wd, const struct report *report)
{
    if (instance->overflowed && instance->event_count < QUEUED_MAX)
        queue_overflow(instance);

    bool room = !instance->overflowed && instance->event_count < QUEUED_MAX;
    AUTO_FREE struct queued_event *event = room ? event_new(wd, report) : NULL;

    const struct queued_event *last = list_last(&instance->events, struct queued_event, link);
    if (!event)
        instance->overflowed = true;
    else if (!last || last->size != event->size ||
             memcmp(last->bytes, event->bytes, last->size) != 0)
        append(instance, TAKE(event));
    wait_wake(&instance->base.queue, POLLIN | POLLRDNORM);
}

static void tell_if_unwatched(struct inode *inode)
{
    if (list_empty(&inode->watches) && inode->ops->unwatched)
        inode->ops->unwatched(inode);
}

static void watch_free(struct inotify_watch *watch)
{
    list_remove(&watch->on_inode);
    tell_if_unwatched(watch->dentry->inode);
    list_remove(&watch->on_instance);
    hash_remove(&watch->instance->by_wd, &watch->by_wd);
    dentry_put(watch->dentry);
    heap_free(watch);
}

static void watch_end(struct inotify_watch *watch)
{
    enqueue(watch->instance, watch->wd, &(struct report){.mask = IN_IGNORED});
    watch_free(watch);
}

static unsigned as_dnotify(uint32_t mask)
{
    return (mask & IN_ACCESS ? DN_ACCESS : 0) | (mask & IN_MODIFY ? DN_MODIFY : 0) |
           (mask & (IN_CREATE | IN_MOVED_TO) ? DN_CREATE : 0) |
           (mask & (IN_DELETE | IN_MOVED_FROM) ? DN_DELETE : 0) |
           (mask & IN_ATTRIB ? DN_ATTRIB : 0);
}

/* The caller has a reference to `inode`. */
static void deliver(struct inode *inode, const struct report *report)
{
    dnotify_report(inode, as_dnotify(report->mask));
    if (!list_empty(&inode->watches) && inode->ops->notified &&
        !(report->mask & (IN_ACCESS | IN_OPEN | IN_CLOSE)))
        inode->ops->notified(inode, report->name);
    list_for_each(watch, &inode->watches, struct inotify_watch, on_inode) {
        if (!(watch->mask & report->mask & IN_ALL_EVENTS) ||
            (report->unlinked && (watch->mask & IN_EXCL_UNLINK)))
            continue;
        enqueue(watch->instance, watch->wd, report);
        if (watch->mask & IN_ONESHOT)
            watch_end(watch);
    }
}

static uint32_t with_type(uint32_t event, mode_t mode)
{
    bool marked = S_ISDIR(mode) && !(event & (IN_MOVE_SELF | IN_DELETE_SELF));

    return marked ? event | IN_ISDIR : event;
}

void inotify_report(const struct dentry *dentry, uint32_t event)
{
    struct report report = {.mask = with_type(event, dentry->inode->mode),
                            .unlinked = dentry->deleted};

    if (dentry->parent) {
        report.name = dentry->name;
        deliver(dentry->parent->inode, &report);
    }
    report.name = NULL;
    deliver(dentry->inode, &report);
}

void inotify_report_name(struct inode *dir, const char *name, mode_t type, uint32_t event,
                         uint32_t cookie)
{
    deliver(dir, &(struct report){.mask = with_type(event, type), .cookie = cookie, .name = name});
}

void inotify_report_self(struct inode *inode, uint32_t event)
{
    inotify_report_name(inode, NULL, inode->mode, event, 0);
}

void inotify_report_if_gone(struct inode *inode)
{
    if (inode->nlink || inode->open_files)
        return;
    inotify_report_self(inode, IN_DELETE_SELF);
    list_for_each(watch, &inode->watches, struct inotify_watch, on_inode)
        watch_end(watch);
}

static struct inotify *instance_of(struct file *file)
{
    return container_of(file, struct inotify, base.file);
}

static long inotify_read(struct file *file, struct io *to, off_t *pos)
{
    struct inotify *instance = instance_of(file);
    long done = 0;

    if (instance->overflowed && instance->event_count <= QUEUED_MAX)
        queue_overflow(instance);
    if (!instance->event_count)
        return instance->overflowed ? -ENOMEM : -EAGAIN;
    list_for_each(event, &instance->events, struct queued_event, link) {
        long size = (long)event->size;

        if (event->size > to->left)
            return done ? done : -EINVAL;

        long moved = io_put(to, event->bytes, size);

        list_remove(&event->link);
        instance->event_count--;
        heap_free(event);
        if (moved != size)
            return -EFAULT;
        done += size;
    }
    return done;
}

static unsigned inotify_poll(struct file *file)
{
    const struct inotify *instance = instance_of(file);

    return instance->event_count || instance->overflowed ? POLLIN | POLLRDNORM : 0;
}

static long inotify_ioctl(struct file *file, unsigned request, guest_ptr arg)
{
    const struct inotify *instance = instance_of(file);
    size_t bytes = instance->overflowed * sizeof(struct inotify_event);

    list_for_each(event, &instance->events, struct queued_event, link)
        bytes += event->size;
    return request == FIONREAD ? copy_out_int(arg, (int)bytes) : -ENOTTY;
}

static void inotify_release(struct file *file)
{
    struct inotify *instance = instance_of(file);

    list_for_each(watch, &instance->watches, struct inotify_watch, on_instance)
        watch_free(watch);
    list_for_each(event, &instance->events, struct queued_event, link)
        heap_free(event);
    instance_count--;
}

static void inotify_describe(struct file *file, struct text *out)
{
    list_for_each(watch, &instance_of(file)->watches, struct inotify_watch, on_instance) {
        const struct inode *inode = dentry_inode(watch->dentry);

        text_printf(out, "inotify wd:%x ino:%lx sdev:%lx mask:%x ignored_mask:0\n", watch->wd,
                    inode->ino, inode->dev, watch->mask);
    }
}

static const struct file_ops inotify_ops = {
    .read = inotify_read,
    .seek = seek_nowhere,
    .poll = inotify_poll,
    .describe = inotify_describe,
    .ioctl = inotify_ioctl,
    .release = inotify_release,
};

bool file_is_inotify(const struct file *file)
{
    return file->ops == &inotify_ops;
}

int inotify_open(int flags, struct file **out)
{
    if (instance_count >= INSTANCES_MAX)
        return -EMFILE;
    if (!(*out = event_file_new(sizeof(struct inotify), &inotify_ops, "inotify", 0)))
        return -ENOMEM;
    (*out)->flags = flags;
    instance_count++;
    return 0;
}

bool inotify_watching(const struct dentry *dentry)
{
    return !list_empty(&dentry->inode->watches) ||
           (dentry->parent && !list_empty(&dentry->parent->inode->watches));
}

int inotify_watch(struct file *file, struct dentry *dentry, uint32_t mask)
{
    struct inotify *instance = instance_of(file);
    uint32_t kept = mask & (IN_ALL_EVENTS | IN_ONESHOT | IN_EXCL_UNLINK);

    /* A lease on any file in a directory would hide its use. None is granted under a watch. */
    if (list_empty(&dentry->inode->watches))
        versions_outdate_all();
    list_for_each(watch, &dentry->inode->watches, struct inotify_watch, on_inode) {
        if (watch->instance != instance)
            continue;
        if (mask & IN_MASK_CREATE)
            return -EEXIST;
        watch->mask = mask & IN_MASK_ADD ? watch->mask | kept : kept;
        return watch->wd;
    }

    const struct inode_ops *ops = dentry->inode->ops;
    bool has_room = instance->last_wd < INT_MAX && (!ops->watch || ops->watch(dentry) == 0);
    struct inotify_watch *watch = has_room ? heap_new(struct inotify_watch) : NULL;

    if (!watch) {
        tell_if_unwatched(dentry->inode);
        return -ENOSPC;
    }
    watch->instance = instance;
    watch->dentry = dentry_get(dentry);
    watch->wd = ++instance->last_wd;
    watch->mask = kept;
    list_append(&dentry->inode->watches, &watch->on_inode);
    list_append(&instance->watches, &watch->on_instance);
    hash_insert(&instance->by_wd, &watch->by_wd, hash_number(watch->wd));
    return watch->wd;
}

int inotify_unwatch(struct file *file, int wd)
{
    struct inotify_watch *watch =
        hash_find_number(&instance_of(file)->by_wd, wd, struct inotify_watch, by_wd);

    if (!watch)
        return -EINVAL;
    watch_end(watch);
    return 0;
}
