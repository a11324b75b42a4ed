/* poll, select, and waiting on epoll. */
#include <limits.h>

#include "base/heap.h"
#include "sentry/sys/syscall.h"
#include "sentry/time/clock.h"
#include "vfs/core/ready.h"
#include "vfs/events/epoll.h"

#define SMALL_POLL 64 /* entries that need no allocation */
#define SMALL_SET  16 /* words, likewise */

static nanos from_milliseconds(int milliseconds)
{
    return milliseconds < 0 ? NEVER : milliseconds * MILLISECOND;
}

static nanos read_timeval(guest_ptr at)
{
    struct timeval value;
    struct timespec time;
    if (!at.raw)
        return NEVER;
    if (copy_in(&value, at, sizeof value))
        return -EFAULT;
    if (__builtin_add_overflow(value.tv_sec, value.tv_usec / 1000000, &time.tv_sec))
        return -EINVAL;
    time.tv_nsec = value.tv_usec % 1000000 * MICROSECOND;
    return timespec_valid(time) ? timespec_to_nanos(time) : -EINVAL;
}

/* If the call ends with `result`, stores the time left at `at`, with its fraction in `unit`s. */
static long report_time_left(struct task *t, long result, guest_ptr at, nanos unit)
{
    if (!at.raw || t->call.deadline == NEVER || (call_is_wait(result) && !t->call.interrupted))
        return result;
    nanos left = t->call.deadline - time_now();
    struct timespec time = nanos_to_timespec(MAX(left, 0));
    time.tv_nsec /= unit;
    size_t ignored = copy_out_some(at, &time, sizeof time); /* Linux forgives a read-only one */
    (void)ignored;
    return result;
}

/* With nothing ready: should the call return 0? A signal that is due comes first. */
static bool out_of_time(struct task *t, nanos timeout)
{
    bool expired = !timeout || call_timed_out(timeout);
    return expired && !t->call.interrupted;
}

/* Returns -EWAIT_NO_RESTART, or -ENOMEM. */
static int subscribe(struct file *file, unsigned events)
{
    return file && file->queue ? call_wait_no_restart(file->queue, events) : -EWAIT_NO_RESTART;
}

static unsigned poll_interest(const struct pollfd *entry)
{
    return (unsigned short)entry->events | BROKEN;
}

static long poll_entries(struct task *t, struct pollfd *entries, size_t count, nanos timeout)
{
    long ready = 0;
    for (struct pollfd *entry = entries; entry < entries + count; entry++) {
        struct file *file = fd_lookup(t->caller.fds, entry->fd);
        if (file)
            entry->revents = (short)(file_poll(file) & poll_interest(entry));
        else
            entry->revents = entry->fd < 0 ? 0 : POLLNVAL;
        ready += entry->revents != 0;
    }
    if (ready || out_of_time(t, timeout))
        return ready;
    int result = -EWAIT_NO_RESTART;
    for (size_t i = 0; i < count && call_is_wait(result); i++)
        result = subscribe(fd_lookup(t->caller.fds, entries[i].fd), poll_interest(&entries[i]));
    return result;
}

static long do_poll(struct task *t, guest_ptr at, size_t count, nanos timeout)
{
    struct pollfd small[SMALL_POLL], *entries = small;
    AUTO_FREE struct pollfd *large = NULL;
    if (count > t->process->limits[RLIMIT_NOFILE].rlim_cur)
        return -EINVAL;
    if (count > SMALL_POLL) {
        entries = large = heap_alloc_array(count, sizeof *entries);
        if (!large)
            return -ENOMEM;
    }
    if (copy_in(entries, at, count * sizeof *entries))
        return -EFAULT;
    long result = poll_entries(t, entries, count, timeout);
    if ((result >= 0 || t->call.interrupted) && copy_out(at, entries, count * sizeof *entries))
        return -EFAULT;
    return result;
}

long sys_poll(struct task *t, const union arg *a)
{
    return do_poll(t, a[0].ptr, a[1].u, from_milliseconds(a[2].i));
}

long sys_ppoll(struct task *t, const union arg *a)
{
    nanos timeout = timeout_copy_in(a[2].ptr);
    long err = timeout < 0 ? timeout : signal_mask_during_call(t, a[3].ptr, a[4].ul);
    if (err)
        return err;
    return report_time_left(t, do_poll(t, a[0].ptr, a[1].u, timeout), a[2].ptr, 1);
}

#define SET_COUNT 3

static const unsigned set_events[SET_COUNT] = {
    READABLE | POLLRDBAND | BROKEN,
    WRITABLE | POLLWRBAND | POLLERR,
    POLLPRI,
};

struct selection {
    int limit; /* descriptors from here on are ignored */
    uint64_t *asked[SET_COUNT], *ready[SET_COUNT];
};

static bool set_has(const uint64_t *set, int fd)
{
    return set[fd / 64] >> (fd % 64) & 1;
}

/* The first descriptor from `fd` that is in any set, or the limit. */
static int next_selected(const struct selection *s, int fd)
{
    for (; fd < s->limit; fd = (fd | 63) + 1) {
        int word = fd / 64;
        uint64_t bits = (s->asked[0][word] | s->asked[1][word] | s->asked[2][word]) >> (fd % 64);
        if (bits)
            return MIN(fd + __builtin_ctzll(bits), s->limit);
    }
    return s->limit;
}

static long mark_ready(struct task *t, const struct selection *s)
{
    long count = 0;
    for (int fd = next_selected(s, 0); fd < s->limit; fd = next_selected(s, fd + 1)) {
        struct file *file = fd_lookup(t->caller.fds, fd);
        /* One that is closed during the wait, or is O_PATH, is ready for everything. */
        if (!file && !t->call.retried && !fd_lookup_any(t->caller.fds, fd))
            return -EBADF;
        unsigned events = file ? file_poll(file) : WAIT_ANY;
        for (int set = 0; set < SET_COUNT; set++) {
            if (set_has(s->asked[set], fd) && (events & set_events[set])) {
                s->ready[set][fd / 64] |= (uint64_t)1 << (fd % 64);
                count++;
            }
        }
    }
    return count;
}

static long select_sets(struct task *t, const struct selection *s, nanos timeout)
{
    long result = mark_ready(t, s);
    if (result || out_of_time(t, timeout))
        return result;
    result = -EWAIT_NO_RESTART;
    for (int fd = next_selected(s, 0); fd < s->limit && call_is_wait(result);
         fd = next_selected(s, fd + 1)) {
        unsigned events = 0;
        for (int set = 0; set < SET_COUNT; set++)
            events |= set_has(s->asked[set], fd) ? set_events[set] : 0;
        result = subscribe(fd_lookup(t->caller.fds, fd), events);
    }
    return result;
}

/* `a` holds the count and the three sets. */
static long do_select(struct task *t, const union arg *a, nanos timeout)
{
    if (a[0].i < 0)
        return -EINVAL;
    int table_size = MAX(t->caller.fds->size, 64);
    struct selection s = {.limit = MIN(a[0].i, table_size)};
    size_t words = ((size_t)s.limit + 63) / 64, bytes = words * sizeof(uint64_t);
    uint64_t small[2 * SET_COUNT * SMALL_SET] = {0}, *bits = small;
    AUTO_FREE uint64_t *large = NULL;
    if (words > SMALL_SET) {
        bits = large = heap_alloc_array((size_t)2 * SET_COUNT, bytes);
        if (!large)
            return -ENOMEM;
    }
    for (size_t set = 0; set < SET_COUNT; set++) {
        s.asked[set] = bits + 2 * set * words;
        s.ready[set] = s.asked[set] + words;
        if (a[1 + set].ptr.raw && copy_in(s.asked[set], a[1 + set].ptr, bytes))
            return -EFAULT;
    }
    long result = select_sets(t, &s, timeout);
    for (size_t set = 0; set < SET_COUNT && result >= 0; set++)
        if (a[1 + set].ptr.raw && copy_out(a[1 + set].ptr, s.ready[set], bytes))
            return -EFAULT;
    return result;
}

long sys_select(struct task *t, const union arg *a)
{
    nanos timeout = read_timeval(a[4].ptr);
    if (timeout < 0)
        return timeout;
    return report_time_left(t, do_select(t, a, timeout), a[4].ptr, MICROSECOND);
}

long sys_pselect6(struct task *t, const union arg *a)
{
    struct io_segment mask = {0};
    if (a[5].ptr.raw && copy_in(&mask, a[5].ptr, sizeof mask))
        return -EFAULT;
    nanos timeout = timeout_copy_in(a[4].ptr);
    long err = timeout < 0 ? timeout : signal_mask_during_call(t, mask.base, mask.len);
    if (err)
        return err;
    return report_time_left(t, do_select(t, a, timeout), a[4].ptr, 1);
}

/* `a` holds the descriptor, the buffer and its count. */
static long do_epoll_wait(struct task *t, const union arg *a, nanos timeout)
{
    struct file *file = task_pin_file(t, 0, a[0].i);
    if (!file)
        return -EBADF;
    if (a[2].i <= 0 || (size_t)a[2].i > INT_MAX / sizeof(struct epoll_event) || !is_epoll(file))
        return -EINVAL;
    struct io events = io_guest(a[1].ptr, (size_t)a[2].i * sizeof(struct epoll_event));
    if (!guest_range_valid(a[1].ptr, events.left))
        return -EFAULT;
    long count = epoll_collect(file, &events);
    if (!count && timeout && !call_timed_out(timeout))
        return subscribe(file, READABLE);
    return count;
}

long sys_epoll_pwait(struct task *t, const union arg *a)
{
    int err = signal_mask_during_call(t, a[4].ptr, a[5].ul);
    return err ? err : do_epoll_wait(t, a, from_milliseconds(a[3].i));
}

long sys_epoll_pwait2(struct task *t, const union arg *a)
{
    nanos timeout = timeout_copy_in(a[3].ptr);
    long err = timeout < 0 ? timeout : signal_mask_during_call(t, a[4].ptr, a[5].ul);
    return err ? err : do_epoll_wait(t, a, timeout);
}
