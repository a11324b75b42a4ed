#include "base/loop.h"

#include <errno.h>
#include <linux/futex.h>
#include <pthread.h>
#include <sys/epoll.h>
#include <sys/syscall.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "arch/cpu.h"
#include "base/call.h"

#define BATCH_MAX   64
#define STACK_BYTES (512 * KIB) /* unlocking retries woken calls, on this stack */

/* The lock is mostly held for less time than it takes to sleep and be woken. */
#define LOCK_SPINS 500

/* However guests set their timers, the loop rests this long between two rounds of them. */
#define TIMER_REST (20 * MICROSECOND)

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static bool lock_held; /* a hint, for those that spin */
static int epoll_fd = -1;

/* Events are fetched without the lock, so they name a watch by a serial number, not by address. */
static struct hash_table watches;
static uint64_t last_serial;

static struct lock_use *lock_use;
static nanos locked_at;

static void (*lock_hook)(void);
static struct list due;
static _Thread_local struct deferred deferred[16];
static _Thread_local size_t deferred_count;
static _Thread_local struct list blocking;

static struct watch alarm_watch;
static nanos alarm_at = NEVER, alarm_not_before = 1;

static void set_alarm(nanos deadline)
{
    struct itimerspec spec = {.it_value = nanos_to_timespec(MAX(deadline, alarm_not_before))};
    alarm_at = deadline;
    timerfd_settime(alarm_watch.fd, TFD_TIMER_ABSTIME, &spec, NULL);
}

static void alarm_rang(struct watch *watch, unsigned events)
{
    alarm_at = NEVER;
    timers_run(time_now());
    alarm_not_before = time_now() + TIMER_REST;
}

int loop_init(void)
{
    epoll_fd = epoll_create1(EPOLL_CLOEXEC);
    if (epoll_fd < 0)
        return -errno;
    alarm_watch.fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
    if (alarm_watch.fd < 0)
        return -errno;
    alarm_watch.ready = alarm_rang;
    return watch_set(&alarm_watch, EPOLLIN | EPOLLET);
}

void loop_on_lock(void (*hook)(void))
{
    lock_hook = hook;
}

void loop_measure_lock(struct lock_use *use)
{
    lock_use = use;
    locked_at = time_now();
}

static bool lock_by_spinning(void)
{
    for (unsigned spins = 0; spins < LOCK_SPINS; spins++) {
        if (!LOAD_SHARED(lock_held) && pthread_mutex_trylock(&lock) == 0)
            return true;
        cpu_relax();
    }
    return false;
}

int loop_start_thread(void *(*run)(void *), void *argument)
{
    pthread_attr_t attributes;
    pthread_t thread;

    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    int error = pthread_create(&thread, &attributes, run, argument);
    pthread_attr_destroy(&attributes);
    return -error;
}

void loop_lock(void)
{
    if (!lock_by_spinning())
        pthread_mutex_lock(&lock);
    STORE_SHARED(lock_held, true);
    if (lock_use)
        locked_at = time_now();
    if (lock_hook)
        lock_hook();
}

void loop_schedule(struct work *work)
{
    if (!list_linked(&work->link))
        list_append(&due, &work->link);
}

void loop_defer(struct deferred call)
{
    if (deferred_count < ARRAY_SIZE(deferred))
        deferred[deferred_count++] = call;
    else
        call.run(&call);
}

void loop_defer_blocking(struct work *work)
{
    list_append(&blocking, &work->link);
}

static void wake_futex(const struct deferred *call)
{
    syscall(SYS_futex, call->words[0], FUTEX_WAKE, INT32_MAX);
}

void loop_wake_futex(uint32_t *word)
{
    loop_defer((struct deferred){wake_futex, {(uint64_t)word}});
}

static void settle(void)
{
    for (;;) {
        calls_retry_woken();
        struct work *work = list_first(&due, struct work, link);
        if (!work)
            return;
        list_remove(&work->link);
        work->run(work);
    }
}

bool loop_unlock(void)
{
    settle();
    /* An alarm for a cancelled timer is left to ring: that is cheaper than moving it each time. */
    nanos next = timers_next();
    if (next < alarm_at)
        set_alarm(next);
    if (lock_use) {
        lock_use->holds++;
        lock_use->held += time_now() - locked_at;
    }
    STORE_SHARED(lock_held, false);
    pthread_mutex_unlock(&lock);

    bool had_deferred = deferred_count;
    /* Last first: the first is usually the reply to this thread's own guest, which takes over. */
    while (deferred_count) {
        const struct deferred *call = &deferred[--deferred_count];
        call->run(call);
    }
    for (struct work *work; (work = list_first(&blocking, struct work, link));) {
        list_remove(&work->link);
        work->run(work);
    }
    return had_deferred;
}

void loop_turn(void)
{
    struct epoll_event events[BATCH_MAX];
    loop_unlock();
    int count = epoll_wait(epoll_fd, events, BATCH_MAX, -1);
    loop_lock();
    for (int i = 0; i < count; i++) {
        struct hash_node *node = hash_find(&watches, events[i].data.u64, NULL);
        if (node) {
            struct watch *watch = container_of(node, struct watch, by_serial);
            watch->ready(watch, events[i].events);
        }
    }
}

void loop_run(void)
{
    for (;;)
        loop_turn();
}

int watch_set(struct watch *watch, unsigned events)
{
    if (!events) {
        watch_stop(watch);
        return 0;
    }
    if (events == watch->events && !(events & EPOLLONESHOT))
        return 0;
    bool fresh = !watch->events;
    uint64_t serial = fresh ? ++last_serial : watch->by_serial.hash;
    struct epoll_event event = {.events = events, .data.u64 = serial};
    if (epoll_ctl(epoll_fd, fresh ? EPOLL_CTL_ADD : EPOLL_CTL_MOD, watch->fd, &event) < 0)
        return -errno;
    if (fresh)
        hash_insert(&watches, &watch->by_serial, serial);
    watch->events = events;
    return 0;
}

void watch_stop(struct watch *watch)
{
    if (!watch->events)
        return;
    epoll_ctl(epoll_fd, EPOLL_CTL_DEL, watch->fd, NULL);
    hash_remove(&watches, &watch->by_serial);
    watch->events = 0;
}
