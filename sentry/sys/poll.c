/* poll, select, and waiting on epoll. */
#include <limits.h>
#include <string.h>
#include <sys/syscall.h>

#include "base/heap.h"
#include "sentry/sys/syscall.h"
#include "sentry/time/clock.h"
#include "vfs/core/ready.h"
#include "vfs/events/epoll.h"

#define SMALL_POLL 64 /* entries that need no allocation */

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

/* Returns -EWAIT_NO_RESTART, or -ENOMEM. */
static int subscribe(struct file *file, unsigned events)
{
    return file && file->queue ? call_wait_no_restart(file->queue, events) : -EWAIT_NO_RESTART;
}

/* `always` are the events that count whether or not an entry asks for them. */
static long poll_entries(struct task *t, struct pollfd *entries, size_t count, unsigned always,
                         nanos timeout)
{
    long ready = 0;

    t->call.polls = true;
    for (struct pollfd *entry = entries; entry < entries + count; entry++) {
        struct file *file = fd_lookup(t->caller.fds, entry->fd);
        if (file)
            entry->revents = (short)(file_poll(file) & ((uint16_t)entry->events | always));
        else
            entry->revents = entry->fd < 0 ? 0 : POLLNVAL;
        ready += entry->revents != 0;
    }
    if (call_check_answers())
        return -EWAIT_UNINTERRUPTIBLE;
    /* A signal that is due comes before the timeout. */
    if (ready || ((!timeout || call_timed_out(timeout)) && !t->call.interrupted))
        return ready;

    int result = -EWAIT_NO_RESTART;
    for (struct pollfd *entry = entries; entry < entries + count && call_is_wait(result); entry++)
        result = subscribe(fd_lookup(t->caller.fds, entry->fd), (uint16_t)entry->events | always);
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
    long result = poll_entries(t, entries, count, BROKEN, timeout);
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
    return err ?: report_time_left(t, do_poll(t, a[0].ptr, a[1].u, timeout), a[2].ptr, 1);
}

#define SET_COUNT 3

static const unsigned set_events[SET_COUNT] = {
    READABLE | POLLRDBAND | BROKEN,
    WRITABLE | POLLWRBAND | POLLERR,
    POLLPRI,
};

/* `a` holds the count and the three sets, which are polled as a list of entries. */
static long do_select(struct task *t, const union arg *a, nanos timeout)
{
    if (a[0].i < 0)
        return -EINVAL;
    int limit = MIN(a[0].i, MAX(t->caller.fds->size, 64));
    size_t words = ((size_t)limit + 63) / 64, bytes = words * sizeof(uint64_t);
    AUTO_FREE uint64_t *sets = heap_alloc_array(SET_COUNT, bytes);
    AUTO_TEXT struct text list = {0};

    for (int set = 0; sets && set < SET_COUNT; set++) {
        if (copy_optional_in(sets + set * words, a[1 + set].ptr, bytes))
            return -EFAULT;
    }
    for (int fd = 0; sets && fd < limit; fd++) {
        struct pollfd entry = {.fd = fd};
        for (int set = 0; set < SET_COUNT; set++)
            entry.events |= sets[set * words + fd / 64] >> (fd % 64) & 1 ? set_events[set] : 0;
        if (entry.events && !t->call.retried && !fd_lookup_any(t->caller.fds, fd))
            return -EBADF;
        if (entry.events)
            text_append(&list, &entry, sizeof entry);
    }
    struct pollfd none, *entries = list.data ? (struct pollfd *)list.data : &none;
    size_t count = list.len / sizeof *entries;
    long result = sets && !list.failed ? poll_entries(t, entries, count, 0, timeout) : -ENOMEM;
    if (result < 0)
        return result;

    long ready = 0;
    for (int set = 0; set < SET_COUNT; set++) {
        memset(sets, 0, bytes);
        for (size_t i = 0; i < count; i++) {
            /* What an entry is in the sets for is told by the events that only one set has. */
            bool in_set = entries[i].events & set_events[set] & ~BROKEN;
            /* One that is closed during the wait, or is O_PATH, is ready for everything. */
            bool is_ready = in_set && (entries[i].revents & (set_events[set] | POLLNVAL));
            sets[entries[i].fd / 64] |= (uint64_t)is_ready << (entries[i].fd % 64);
            ready += is_ready;
        }
        if (copy_optional_out(a[1 + set].ptr, sets, bytes))
            return -EFAULT;
    }
    return ready;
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
    if (copy_optional_in(&mask, a[5].ptr, sizeof mask))
        return -EFAULT;
    nanos timeout = timeout_copy_in(a[4].ptr);
    long err = timeout < 0 ? timeout : signal_mask_during_call(t, mask.base, mask.len);
    return err ?: report_time_left(t, do_select(t, a, timeout), a[4].ptr, 1);
}

long sys_epoll_pwait(struct task *t, const union arg *a)
{
    nanos timeout =
        t->nr == SYS_epoll_pwait2 ? timeout_copy_in(a[3].ptr) : from_milliseconds(a[3].i);
    long err = timeout < 0 ? timeout : signal_mask_during_call(t, a[4].ptr, a[5].ul);
    if (err)
        return err;
    struct file *file = task_pin_file(t, 0, a[0].i);
    if (!file)
        return -EBADF;
    if (a[2].i <= 0 || (size_t)a[2].i > INT_MAX / sizeof(struct epoll_event) || !is_epoll(file))
        return -EINVAL;
    struct io events = io_guest(a[1].ptr, (size_t)a[2].i * sizeof(struct epoll_event));
    if (!guest_range_valid(a[1].ptr, events.left))
        return -EFAULT;
    t->call.polls = true;
    long count = epoll_collect(file, &events);
    if (!count && timeout && !call_timed_out(timeout))
        return subscribe(file, READABLE);
    return count;
}
