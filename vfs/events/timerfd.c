/*
 * A periodic timer fires once and then rests until it is read, when the expirations are counted by
 * division. However short the period, it costs the sentry no more than the guest's own calls.
 */
#include "vfs/events/timerfd.h"

#include <errno.h>
#include <sys/ioctl.h>

#include "vfs/core/event_file.h"
#include "vfs/core/ready.h"

#define SET_TICKS _IOW('T', 0, uint64_t)

struct alarm {
    struct event_file base;
    struct timer timer;
    clockid_t clock;
    nanos next; /* the first expiration not yet counted, on the monotonic clock; or NEVER */
    nanos interval;
    uint64_t ticks;
};

static struct alarm *alarm_of(struct file *file)
{
    return container_of(file, struct alarm, base.file);
}

/* Counts what has expired by now, and returns the time. */
static nanos catch_up(struct alarm *alarm)
{
    nanos now = time_now();
    if (now < alarm->next)
        return now;
    nanos late = now - alarm->next, interval = alarm->interval;
    alarm->ticks += 1 + (uint64_t)(interval ? late / interval : 0);
    alarm->next = interval ? time_add(now - late % interval, interval) : NEVER;
    return now;
}

static void alarm_fire(struct timer *timer)
{
    wait_wake(&container_of(timer, struct alarm, timer)->base.queue, READABLE);
}

static long alarm_read(struct file *file, struct io *to, off_t *pos)
{
    struct alarm *alarm = alarm_of(file);
    if (to->left < sizeof alarm->ticks)
        return -EINVAL;
    catch_up(alarm);
    uint64_t ticks = alarm->ticks;
    if (!ticks)
        return -EAGAIN;
    alarm->ticks = 0;
    timer_arm(&alarm->timer, alarm->next);
    return put_counter(to, ticks);
}

static unsigned alarm_poll(struct file *file)
{
    struct alarm *alarm = alarm_of(file);
    catch_up(alarm);
    return alarm->ticks ? POLLIN : 0;
}

static long alarm_ioctl(struct file *file, unsigned request, guest_ptr arg)
{
    uint64_t ticks;
    if (request != SET_TICKS)
        return -ENOTTY;
    if (copy_in(&ticks, arg, sizeof ticks))
        return -EFAULT;
    if (!ticks)
        return -EINVAL;
    alarm_of(file)->ticks = ticks;
    wait_wake(file->queue, READABLE);
    return 0;
}

static void alarm_release(struct file *file)
{
    timer_cancel(&alarm_of(file)->timer);
}

static void alarm_describe(struct file *file, struct text *out)
{
    struct itimerspec left = timerfd_get(file);
    text_printf(out, "clockid: %d\nticks: %lu\nit_value: (%ld, %ld)\nit_interval: (%ld, %ld)\n",
                alarm_of(file)->clock, alarm_of(file)->ticks, left.it_value.tv_sec,
                left.it_value.tv_nsec, left.it_interval.tv_sec, left.it_interval.tv_nsec);
}

static const struct file_ops alarm_ops = {
    .read = alarm_read,
    .seek = seek_nowhere,
    .poll = alarm_poll,
    .ioctl = alarm_ioctl,
    .describe = alarm_describe,
    .release = alarm_release,
};

struct file *timerfd_new(clockid_t clock, int flags)
{
    struct alarm *alarm = event_file_new(sizeof *alarm, &alarm_ops, "[timerfd]", flags);
    if (!alarm)
        return NULL;
    alarm->timer.fire = alarm_fire;
    alarm->clock = clock;
    alarm->next = NEVER;
    return &alarm->base.file;
}

bool is_timerfd(const struct file *file)
{
    return file->ops == &alarm_ops;
}

struct itimerspec timerfd_get(struct file *file)
{
    struct alarm *alarm = alarm_of(file);
    nanos now = catch_up(alarm);
    return (struct itimerspec){
        .it_interval = nanos_to_timespec(alarm->interval),
        .it_value = nanos_to_timespec(alarm->next == NEVER ? 0 : alarm->next - now),
    };
}

static nanos monotonic_deadline(clockid_t clock, nanos time)
{
    if (clock == CLOCK_MONOTONIC)
        return time;
    nanos left = time - time_on(clock), now = time_now();
    return left < 0 ? now + left : time_add(now, left);
}

void timerfd_set(struct file *file, struct itimerspec setting, bool absolute)
{
    struct alarm *alarm = alarm_of(file);
    nanos value = timespec_to_nanos(setting.it_value);
    alarm->interval = timespec_to_nanos(setting.it_interval);
    alarm->ticks = 0;
    alarm->next = NEVER;
    if (value) {
        nanos next =
            absolute ? monotonic_deadline(alarm->clock, value) : time_add(time_now(), value);
        alarm->next = MIN(next, NEVER - 1);
    }
    timer_arm(&alarm->timer, alarm->next);
}
