/* Clocks, sleeping, interval timers and POSIX timers. */
#include <sys/time.h>

#include "tests/guest/support.h"

#define MS   1000000L
#define HOUR 3600

static long read_clock(clockid_t clock)
{
    struct timespec now;
    CHECK_OK(syscall(SYS_clock_gettime, clock, &now));
    return now.tv_sec * 1000 * MS + now.tv_nsec;
}

static struct timespec timespec_of(long nanoseconds)
{
    return (struct timespec){nanoseconds / (1000 * MS), nanoseconds % (1000 * MS)};
}

static void spin_until(clockid_t clock, long time)
{
    while (read_clock(clock) < time)
        continue;
}

static timer_t make_timer(clockid_t clock, struct sigevent event)
{
    timer_t timer;
    CHECK_OK(timer_create(clock, &event, &timer));
    return timer;
}

static timer_t make_signal_timer(clockid_t clock, int signal)
{
    return make_timer(clock, (struct sigevent){.sigev_signo = signal, .sigev_value.sival_int = 7});
}

static void arm(timer_t timer, int flags, long value, long interval)
{
    struct itimerspec setting = {timespec_of(interval), timespec_of(value)};
    CHECK_OK(timer_settime(timer, flags, &setting, NULL));
}

TEST(the_syscalls_agree_with_the_vdso)
{
    struct timespec before, resolution;
    for (clockid_t clock = CLOCK_REALTIME; clock <= CLOCK_BOOTTIME; clock++) {
        CHECK_OK(clock_gettime(clock, &before));
        CHECK(read_clock(clock) >= before.tv_sec * 1000 * MS + before.tv_nsec);
        CHECK_OK(syscall(SYS_clock_getres, clock, &resolution));
        CHECK(resolution.tv_sec == 0 && resolution.tv_nsec > 0);
    }
    struct timeval now;
    time_t seconds = CHECK_OK(syscall(SYS_time, NULL));
    CHECK_OK(syscall(SYS_gettimeofday, &now, NULL));
    CHECK(now.tv_sec >= seconds && now.tv_sec < seconds + 20);
    CHECK_ERRNO(syscall(SYS_clock_gettime, 10, &before), EINVAL);
    CHECK_ERRNO(syscall(SYS_clock_gettime, CLOCK_REALTIME, guard_page()), EFAULT);
}

static void *burn_from_zero(void *unused)
{
    clockid_t own;
    CHECK_EQ(pthread_getcpuclockid(pthread_self(), &own), 0);
    CHECK(read_clock(own) < 20 * MS);
    spin_until(CLOCK_THREAD_CPUTIME_ID, 20 * MS);
    CHECK(read_clock(own) >= 20 * MS);
    return NULL;
}

TEST(each_thread_has_a_cpu_clock_that_starts_at_zero)
{
    join_thread(start_thread(burn_from_zero, NULL));
    join_thread(start_thread(burn_from_zero, NULL));
    CHECK(read_clock(CLOCK_PROCESS_CPUTIME_ID) >= read_clock(CLOCK_THREAD_CPUTIME_ID) + 39 * MS);
}

TEST(another_process_has_a_cpu_clock_until_it_is_reaped)
{
    clockid_t clock;
    pid_t child = CHILD(spin_until(CLOCK_PROCESS_CPUTIME_ID, 10000 * MS));
    CHECK_EQ(clock_getcpuclockid(child, &clock), 0);
    CHECK_EQ(clock_nanosleep(clock, TIMER_ABSTIME, &(struct timespec){0, 10 * MS}, NULL), 0);
    CHECK(read_clock(clock) >= 10 * MS);
    kill_and_reap(child);
    CHECK_EQ(clock_getcpuclockid(child, &clock), ESRCH);
}

TEST(a_sleep_never_ends_early)
{
    long start = read_clock(CLOCK_MONOTONIC);
    CHECK_OK(syscall(SYS_nanosleep, &(struct timespec){0, 3 * MS}, NULL));
    CHECK(read_clock(CLOCK_MONOTONIC) >= start + 3 * MS);
    long end = read_clock(CLOCK_REALTIME) + 3 * MS;
    struct timespec until = timespec_of(end);
    CHECK_EQ(clock_nanosleep(CLOCK_REALTIME, TIMER_ABSTIME, &until, NULL), 0);
    CHECK(read_clock(CLOCK_REALTIME) >= end);
    CHECK_EQ(clock_nanosleep(CLOCK_BOOTTIME, TIMER_ABSTIME, &(struct timespec){0}, NULL), 0);
    CHECK_ERRNO(nanosleep(&(struct timespec){0, 1000 * MS}, NULL), EINVAL);
    CHECK_ERRNO(nanosleep(guard_page(), NULL), EFAULT);
    CHECK_EQ(clock_nanosleep(CLOCK_MONOTONIC_RAW, 0, &until, NULL), EOPNOTSUPP);
}

TEST(a_handler_ends_a_sleep_even_with_sa_restart)
{
    struct timespec left = {0};
    handle(SIGALRM, record_signal, SA_RESTART);
    CHECK_OK(setitimer(ITIMER_REAL, &(struct itimerval){{0, 5000}, {0, 5000}}, NULL));
    CHECK_ERRNO(nanosleep(&(struct timespec){HOUR, 0}, &left), EINTR);
    CHECK(left.tv_sec > HOUR - 20 && left.tv_sec <= HOUR);
    CHECK_EQ(recorded.info.si_code, SI_KERNEL);
    CHECK_ERRNO(nanosleep(&(struct timespec){INT64_MAX, 0}, &left), EINTR);
}

HELPER(alarm_is_set_and_timer_is_gone)
{
    return alarm(0) > HOUR - 20 && syscall(SYS_timer_getoverrun, 0) < 0 ? 0 : 1;
}

static void exec_with_timers(void)
{
    CHECK_EQ(alarm(HOUR), 0);
    make_signal_timer(CLOCK_MONOTONIC, SIGUSR1);
    CHECK_OK(syscall(SYS_timer_getoverrun, 0));
    CHECK_OK(execl(check_program, "x", "--helper", "alarm_is_set_and_timer_is_gone", NULL));
}

TEST(an_alarm_survives_exec_but_not_fork)
{
    struct itimerval setting;
    CHECK_EQ(alarm(HOUR), 0);
    CHECK_EXITED(CHILD(exec_with_timers()), 0);
    CHECK_OK(getitimer(ITIMER_REAL, &setting));
    CHECK(setting.it_value.tv_sec > HOUR - 20 && setting.it_value.tv_sec <= HOUR);
    CHECK_ERRNO(getitimer(3, &setting), EINVAL);
    CHECK_ERRNO(setitimer(ITIMER_REAL, &(struct itimerval){{0, 0}, {0, 1000000}}, NULL), EINVAL);
}

static void check_cpu_itimer(int which, int signal)
{
    recorded.count = 0;
    handle(signal, record_signal, 0);
    CHECK_OK(setitimer(which, &(struct itimerval){{0, 2000}, {0, 2000}}, NULL));
    while (recorded.count < 3)
        continue;
    CHECK_OK(setitimer(which, &(struct itimerval){0}, NULL));
    CHECK_EQ(recorded.info.si_signo, signal);
}

TEST(cpu_itimers_repeat_while_the_process_computes)
{
    check_cpu_itimer(ITIMER_VIRTUAL, SIGVTALRM);
    check_cpu_itimer(ITIMER_PROF, SIGPROF);
}

TEST(a_pending_timer_counts_the_periods_that_it_misses)
{
    mask_signal(SIG_BLOCK, SIGRTMIN);
    timer_t timer = make_signal_timer(CLOCK_MONOTONIC, SIGRTMIN);
    long start = read_clock(CLOCK_MONOTONIC);
    arm(timer, TIMER_ABSTIME, start, MS);
    spin_until(CLOCK_MONOTONIC, start + 10 * MS);
    siginfo_t info = take_signal(SIGRTMIN);
    CHECK(info.si_code == SI_TIMER && info.si_value.sival_int == 7);
    CHECK(info.si_overrun >= 10 && info.si_overrun <= (read_clock(CLOCK_MONOTONIC) - start) / MS);
    CHECK_EQ(timer_getoverrun(timer), info.si_overrun);
    take_signal(SIGRTMIN);
    CHECK_OK(timer_delete(timer));
    CHECK_ERRNO(timer_getoverrun(timer), EINVAL);
}

TEST(a_timer_that_was_ignored_is_heard_again)
{
    signal(SIGUSR1, SIG_IGN);
    arm(make_signal_timer(CLOCK_REALTIME, SIGUSR1), 0, 1, 100000);
    spin_until(CLOCK_MONOTONIC, read_clock(CLOCK_MONOTONIC) + 5 * MS);
    handle(SIGUSR1, record_signal, 0);
    while (recorded.count < 100)
        pause();
}

static void *await_own_timer(void *unused)
{
    struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID, .sigev_signo = SIGUSR1};
    event._sigev_un._tid = gettid();
    arm(make_timer(CLOCK_THREAD_CPUTIME_ID, event), 0, MS, MS);
    while (!recorded.count)
        continue;
    CHECK_EQ(recorded.tid, gettid());
    return NULL;
}

TEST(a_timer_can_follow_and_signal_one_thread)
{
    handle(SIGUSR1, record_signal, 0);
    join_thread(start_thread(await_own_timer, NULL));
}

TEST(a_silent_timer_still_runs_down)
{
    struct itimerspec left;
    timer_t timer = make_timer(CLOCK_MONOTONIC, (struct sigevent){.sigev_notify = SIGEV_NONE});
    arm(timer, 0, 1000 * MS * HOUR, 5);
    CHECK_OK(timer_gettime(timer, &left));
    CHECK(left.it_value.tv_sec > HOUR - 20 && left.it_interval.tv_nsec == 5);
    arm(timer, TIMER_ABSTIME, 1, 0);
    CHECK_OK(timer_gettime(timer, &left));
    CHECK(left.it_value.tv_sec == 0 && left.it_value.tv_nsec == 0);
}

TEST(timer_create_checks_its_arguments)
{
    int id;
    struct sigevent event = {.sigev_signo = 65};
    CHECK_ERRNO(syscall(SYS_timer_create, CLOCK_REALTIME, &event, &id), EINVAL);
    event = (struct sigevent){.sigev_notify = SIGEV_THREAD_ID, .sigev_signo = SIGUSR1};
    event._sigev_un._tid = getppid();
    CHECK_ERRNO(syscall(SYS_timer_create, CLOCK_REALTIME, &event, &id), EINVAL);
    CHECK_ERRNO(syscall(SYS_timer_create, 100, NULL, &id), EINVAL);
    CHECK_ERRNO(syscall(SYS_timer_create, CLOCK_REALTIME_COARSE, NULL, &id), EOPNOTSUPP);
    CHECK_ERRNO(syscall(SYS_timer_create, CLOCK_REALTIME, NULL, guard_page()), EFAULT);
}

static _Thread_local volatile int profile_ticks;

static void count_profile_tick(int signal, siginfo_t *info, void *context)
{
    profile_ticks++;
}

static void *spin_until_profiled(void *unused)
{
    while (profile_ticks < 5)
        continue;
    return NULL;
}

TEST(sigprof_goes_to_the_threads_that_run)
{
    const struct itimerval often = {{0, 5000}, {0, 5000}};
    handle(SIGPROF, count_profile_tick, SA_RESTART);
    CHECK_OK(setitimer(ITIMER_PROF, &often, NULL));
    pthread_t first = start_thread(spin_until_profiled, NULL);
    join_thread(start_thread(spin_until_profiled, NULL));
    join_thread(first);
}

static void *spin_for_ever(void *unused)
{
    for (;;)
        continue;
    return NULL;
}

TEST(a_sleep_on_another_threads_clock_lasts_until_that_has_run)
{
    clockid_t clock;
    const struct timespec span = timespec_of(20 * MS);
    CHECK_EQ(pthread_getcpuclockid(start_thread(spin_for_ever, NULL), &clock), 0);
    long before = read_clock(clock);
    CHECK_OK(syscall(SYS_clock_nanosleep, clock, 0, &span, NULL));
    CHECK(read_clock(clock) >= before + 20 * MS);
}

TEST(a_threads_timer_counts_the_periods_that_pass_while_its_signal_waits)
{
    sigset_t set;
    siginfo_t info;
    sigemptyset(&set);
    sigaddset(&set, SIGUSR1);
    CHECK_OK(sigprocmask(SIG_BLOCK, &set, NULL));
    start_thread(spin_for_ever, NULL);
    arm(make_timer(CLOCK_THREAD_CPUTIME_ID, (struct sigevent){.sigev_signo = SIGUSR1}), 0, MS, MS);
    spin_until(CLOCK_THREAD_CPUTIME_ID, read_clock(CLOCK_THREAD_CPUTIME_ID) + 200 * MS);
    CHECK_EQ(sigwaitinfo(&set, &info), SIGUSR1);
    CHECK(info.si_overrun >= 199);
}
