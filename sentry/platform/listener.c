#include "sentry/platform/listener.h"

#include <errno.h>
#include <linux/futex.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "sentry/platform/poller.h"

/* Linux 6.6; Debian 12's headers lack them. */
#ifndef SECCOMP_IOCTL_NOTIF_SET_FLAGS
#define SECCOMP_IOCTL_NOTIF_SET_FLAGS      SECCOMP_IOW(4, __u64)
#define SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP 1
#endif

/* How long a lane's other guests wait for one that is slow to take a descriptor. */
#define SEND_PATIENCE (10 * MILLISECOND)
#define RELIEVED_MAX  LANE_MAX

/* One thread. The sentry's threads cannot exit, so one that has no lane waits for another. */
struct listener {
    struct lane *lane, *next_lane;
    uint32_t idle; /* a futex */
    struct list link;
    unsigned sends; /* of descriptors, begun and not ended */
    struct timer patience;
};

static _Thread_local struct listener self;
static struct list idle_listeners;
static unsigned relieved_count;

/* The notifications whose answer should wake the guest on this thread's core. */
static _Thread_local uint64_t at_hand, brought;

void listener_bring_here(uint64_t notification)
{
    brought = notification;
}

/* An older host refuses, and is only slower for it. */
static void set_sync_wake(int listener, bool on)
{
    ioctl(listener, SECCOMP_IOCTL_NOTIF_SET_FLAGS, on ? SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP : 0);
}

/* If a host signal has withdrawn the notification, the stub makes it again. */
static void respond_here(const struct deferred *call)
{
    long value = (long)call->words[2];
    struct seccomp_notif_resp response = {.id = call->words[1]};
    if (value == ANSWER_CONTINUE)
        response.flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE;
    else if (value < 0)
        response.error = (int)value;
    else
        response.val = value;
    ioctl((int)call->words[0], SECCOMP_IOCTL_NOTIF_SEND, &response);
}

/* Sync wake would drag the guest to this core, and leave its own idle. */
static void respond_elsewhere(const struct deferred *call)
{
    set_sync_wake((int)call->words[0], false);
    respond_here(call);
    set_sync_wake((int)call->words[0], true);
}

void lane_answer(struct lane *lane, uint64_t notification, long value)
{
    bool here = notification == at_hand || notification == brought;
    loop_defer((struct deferred){here ? respond_here : respond_elsewhere,
                                 {lane->listener, notification, value}});
}

static void relieve(struct timer *timer)
{
    struct listener *stuck = container_of(timer, struct listener, patience);
    if (relieved_count < RELIEVED_MAX && listener_start(stuck->lane) == 0) {
        stuck->lane = NULL;
        relieved_count++;
    }
}

bool listener_begin_send(void)
{
    if (!self.lane)
        return false;
    self.patience.fire = relieve;
    if (self.sends++ == 0)
        timer_arm(&self.patience, time_now() + SEND_PATIENCE);
    return true;
}

void listener_end_send(void)
{
    if (--self.sends)
        return;
    timer_cancel(&self.patience);
    relieved_count -= !self.lane;
}

int listener_send_fd(int listener, uint64_t notification, int fd, int at)
{
    struct seccomp_notif_addfd request = {
        .id = notification, .flags = SECCOMP_ADDFD_FLAG_SETFD, .srcfd = fd, .newfd = at};
    return ioctl(listener, SECCOMP_IOCTL_NOTIF_ADDFD, &request) < 0 ? -errno : 0;
}

static bool comes_from_this_core(const struct seccomp_notif *notification)
{
    const struct host_thread *host = host_thread_find((pid_t)notification->pid);
    return (host ? LOAD_SHARED(host->mailbox->core) : notification->data.args[2]) == current_core();
}

/* Returns when this thread has been relieved, or the lane has no process left. */
static void serve(struct lane *lane)
{
    while (self.lane) {
        struct seccomp_notif notification = {0};
        if (ioctl(lane->listener, SECCOMP_IOCTL_NOTIF_RECV, &notification) < 0) {
            if (lane_has_hung_up(lane))
                return;
            continue; /* a host signal withdrew it */
        }
        loop_lock();
        at_hand = comes_from_this_core(&notification) ? notification.id : 0;
        lane_note_caller(lane, (pid_t)notification.pid);
        platform_on_notification(lane, &notification);
        poller_note_call();
        loop_unlock();
    }
}

static void *run_listener(void *first_lane)
{
    for (self.lane = first_lane;; self.lane = self.next_lane) {
        serve(self.lane);
        loop_lock();
        if (self.lane)
            TAKE(self.lane)->deserted = true;
        self.idle = true;
        list_append(&idle_listeners, &self.link);
        loop_unlock();
        while (LOAD_SHARED(self.idle))
            syscall(SYS_futex, &self.idle, FUTEX_WAIT, true, NULL);
    }
    return NULL;
}

int listener_start(struct lane *lane)
{
    struct listener *idle = list_first(&idle_listeners, struct listener, link);
    set_sync_wake(lane->listener, true);
    if (!idle)
        return loop_start_thread(run_listener, lane);
    list_remove(&idle->link);
    idle->next_lane = lane;
    STORE_SHARED(idle->idle, false);
    loop_wake_futex(&idle->idle);
    return 0;
}
