/*
 * A watch waits on its file's queue and, when woken, joins the list of candidates. Only those are
 * ever polled, so an idle watch costs nothing.
 *
 * Instances may watch each other, without loops and at most NESTING_MAX deep. That bounds every
 * recursion here; visit marks keep a wide graph from being walked once for each path through it.
 */
#include "vfs/events/epoll.h"

#include <errno.h>

#include "base/call.h"
#include "base/hash.h"
#include "base/heap.h"
#include "vfs/core/event_file.h"
#include "vfs/core/ready.h"

#define NESTING_MAX 4
#define BATCH       64

#define MODE_BITS      (EPOLLET | EPOLLONESHOT | EPOLLEXCLUSIVE | EPOLLWAKEUP)
#define EXCLUSIVE_BITS (EPOLLIN | EPOLLOUT | BROKEN | EPOLLWAKEUP | EPOLLET | EPOLLEXCLUSIVE)

struct epoll {
    struct event_file base;
    struct hash_table by_target;
    struct list watches, candidates;
    uint64_t woken_in; /* the cascade of wake-ups that last reached it */
    uint64_t walked_in;
    unsigned depth; /* what that walk found */
};

struct epoll_watch {
    struct epoll *epoll;
    struct file *target;
    int fd;
    unsigned mode;
    epoll_data_t data;
    struct waiter waiter; /* its `events` are those to report: none after a one-shot has fired */
    struct close_hook hook;
    struct hash_node node;
    struct list link, candidate;
};

static struct epoll *epoll_of(struct file *file)
{
    return container_of(file, struct epoll, base.file);
}

static unsigned watch_poll(struct epoll_watch *watch)
{
    return file_poll(watch->target) & watch->waiter.events;
}

static void watch_woken(struct waiter *waiter, unsigned events)
{
    static uint64_t cascade;
    static unsigned nesting;
    struct epoll_watch *watch = container_of(waiter, struct epoll_watch, waiter);
    struct epoll *epoll = watch->epoll;

    if (!list_linked(&watch->candidate))
        list_append(&epoll->candidates, &watch->candidate);
    if (!nesting)
        cascade++;
    if (epoll->woken_in == cascade)
        return;
    epoll->woken_in = cascade;
    nesting++;
    wait_wake(&epoll->base.queue, READABLE);
    nesting--;
}

static void watch_free(struct epoll_watch *watch)
{
    wait_remove(&watch->waiter);
    list_remove(&watch->hook.link);
    list_remove(&watch->candidate);
    list_remove(&watch->link);
    hash_remove(&watch->epoll->by_target, &watch->node);
    heap_free(watch);
}

static void target_closed(struct close_hook *hook)
{
    watch_free(container_of(hook, struct epoll_watch, hook));
}

static uint64_t watch_hash(const struct file *target, int fd)
{
    return hash_number((uintptr_t)target ^ ((uint64_t)fd << 40));
}

static struct epoll_watch *watch_find(struct epoll *epoll, const struct file *target, int fd)
{
    hash_for_each_match(watch, &epoll->by_target, watch_hash(target, fd), struct epoll_watch, node)
        if (watch->target == target && watch->fd == fd)
            return watch;
    return NULL;
}

struct file *epoll_target(struct file *file, int fd, unsigned nth)
{
    list_for_each(watch, &epoll_of(file)->watches, struct epoll_watch, link)
        if (watch->fd == fd && nth-- == 0)
            return watch->target;
    return NULL;
}

static void watch_configure(struct epoll_watch *watch, struct epoll_event event)
{
    watch->mode = event.events & MODE_BITS;
    watch->data = event.data;
    watch->waiter.events = (event.events & ~MODE_BITS) | BROKEN;
    if (watch_poll(watch))
        watch_woken(&watch->waiter, 0);
}

static uint64_t walk;

/* The longest chain of instances below `epoll`; more than NESTING_MAX if it reaches `forbidden`. */
static unsigned depth_below(struct epoll *epoll, const struct epoll *forbidden)
{
    if (epoll == forbidden)
        return NESTING_MAX + 1;
    if (epoll->walked_in == walk)
        return epoll->depth;
    epoll->walked_in = walk;
    epoll->depth = 0;
    list_for_each(watch, &epoll->watches, struct epoll_watch, link) {
        unsigned depth =
            is_epoll(watch->target) ? depth_below(epoll_of(watch->target), forbidden) + 1 : 0;
        epoll->depth = MAX(epoll->depth, depth);
    }
    return epoll->depth;
}

static unsigned depth_above(struct epoll *epoll)
{
    if (epoll->walked_in == walk)
        return epoll->depth;
    epoll->walked_in = walk;
    epoll->depth = 0;
    list_for_each(hook, &epoll->base.file.close_hooks, struct close_hook, link) {
        if (hook->closed != target_closed)
            continue;
        unsigned depth = depth_above(container_of(hook, struct epoll_watch, hook)->epoll) + 1;
        epoll->depth = MAX(epoll->depth, depth);
    }
    return epoll->depth;
}

static bool may_nest(struct epoll *outer, struct epoll *inner)
{
    walk++;
    unsigned below = depth_below(inner, outer);
    walk++;
    return below + 1 + depth_above(outer) <= NESTING_MAX;
}

static int watch_add(struct epoll *epoll, struct file *target, int fd, struct epoll_event event)
{
    if (is_epoll(target) && !may_nest(epoll, epoll_of(target)))
        return -ELOOP;
    struct epoll_watch *watch = heap_new(struct epoll_watch);
    if (!watch)
        return -ENOMEM;
    watch->epoll = epoll;
    watch->target = target;
    watch->fd = fd;
    watch->waiter.wake = watch_woken;
    watch->hook.closed = target_closed;
    wait_add(target->queue, &watch->waiter);
    list_append(&target->close_hooks, &watch->hook.link);
    list_append(&epoll->watches, &watch->link);
    hash_insert(&epoll->by_target, &watch->node, watch_hash(target, fd));
    watch_configure(watch, event);
    return 0;
}

int epoll_control(struct file *file, int op, struct file *target, int fd, struct epoll_event event)
{
    if (!target->ops->poll)
        return -EPERM;
    if (file == target || !is_epoll(file))
        return -EINVAL;
    if ((event.events & EPOLLEXCLUSIVE) &&
        (op == EPOLL_CTL_MOD || is_epoll(target) || (event.events & ~EXCLUSIVE_BITS)))
        return -EINVAL;

    struct epoll_watch *watch = watch_find(epoll_of(file), target, fd);
    if (op == EPOLL_CTL_ADD)
        return watch ? -EEXIST : watch_add(epoll_of(file), target, fd, event);
    if (op != EPOLL_CTL_MOD && op != EPOLL_CTL_DEL)
        return -EINVAL;
    if (!watch)
        return -ENOENT;
    if (op == EPOLL_CTL_DEL)
        watch_free(watch);
    else if (watch->mode & EPOLLEXCLUSIVE)
        return -EINVAL;
    else
        watch_configure(watch, event);
    return 0;
}

/* Describes up to `max` ready watches, and drops the candidates before them that are not. */
static size_t find_ready(struct epoll *epoll, struct epoll_event *events, size_t max)
{
    size_t count = 0;
    list_for_each(watch, &epoll->candidates, struct epoll_watch, candidate) {
        if (count == max)
            break;
        unsigned ready = watch_poll(watch);
        if (ready)
            events[count++] = (struct epoll_event){.events = ready, .data = watch->data};
        else
            list_remove(&watch->candidate);
    }
    return count;
}

long epoll_collect(struct file *file, struct io *to)
{
    struct epoll *epoll = epoll_of(file);
    struct epoll_event events[BATCH];
    struct list again = {0};
    size_t total = 0, found, delivered;
    do {
        found = find_ready(epoll, events, MIN(BATCH, to->left / sizeof *events));
        if (call_check_answers())
            return -EWAIT_UNINTERRUPTIBLE;
        current_call->polls = false; /* what is delivered cannot be taken back */
        long bytes = found ? io_put(to, events, found * sizeof *events) : 0;
        delivered = (size_t)MAX(bytes, 0) / sizeof *events;
        /* Of those that were reported, the level-triggered ones stay, by way of `again`. */
        for (size_t i = 0; i < delivered; i++) {
            struct epoll_watch *watch =
                list_first(&epoll->candidates, struct epoll_watch, candidate);
            list_remove(&watch->candidate);
            if (watch->mode & EPOLLONESHOT)
                watch->waiter.events = 0;
            else if (!(watch->mode & EPOLLET))
                list_append(&again, &watch->candidate);
        }
        total += delivered;
    } while (delivered == BATCH);

    /* To the back, so that a short buffer starves nobody. */
    list_for_each(watch, &again, struct epoll_watch, candidate) {
        list_remove(&watch->candidate);
        list_append(&epoll->candidates, &watch->candidate);
    }
    return total || !found ? (long)total : -EFAULT;
}

static unsigned epoll_poll(struct file *file)
{
    struct epoll_event event;
    return find_ready(epoll_of(file), &event, 1) ? READABLE : 0;
}

static void epoll_release(struct file *file)
{
    list_for_each(watch, &epoll_of(file)->watches, struct epoll_watch, link)
        watch_free(watch);
}

static void epoll_describe(struct file *file, struct text *out)
{
    list_for_each(watch, &epoll_of(file)->watches, struct epoll_watch, link)
        text_printf(out, "tfd: %8d events: %8x data: %16lx\n", watch->fd,
                    watch->waiter.events | watch->mode, watch->data.u64);
}

static const struct file_ops epoll_ops = {
    .seek = seek_nowhere,
    .poll = epoll_poll,
    .describe = epoll_describe,
    .release = epoll_release,
};

struct file *epoll_new(void)
{
    return event_file_new(sizeof(struct epoll), &epoll_ops, "[eventpoll]", 0);
}

bool is_epoll(const struct file *file)
{
    return file->ops == &epoll_ops;
}
