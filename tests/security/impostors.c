#include "tests/security/impostors.h"

#include <err.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/security/gate.h"

#define RESTING_THREADS 40 /* more than the sentry keeps */
#define ROUNDS          15
#define MUTES_A_ROUND   20

static volatile struct {
    int stage, successes;
} * shared;

static void await_stage(int stage)
{
    while (shared->stage < stage)
        GATE(sched_yield, 0);
}

static _Noreturn void sleep_deaf(void)
{
    for (uint32_t word = 0;;)
        GATE(futex, &word, 0, 0);
}

static void start_thread(void *(*run)(void *))
{
    pthread_t thread;
    if (pthread_create(&thread, NULL, run, NULL))
        shared->stage++;
}

/* A parent that was killed, but is slow to go, has already let go of its tracees. */
static int adopt_dying_tracer(void)
{
    if (fork() == 0) {
        if (fork() != 0) {
            gate_block_signals();
            shared->stage = 1;
            sleep_deaf();
        }
        char status[PAGE_BYTES] = "";
        await_stage(1);
        kill(getppid(), SIGKILL);
        ptrace(PTRACE_TRACEME);
        await_stage(2);
        read(open("/proc/self/status", O_RDONLY), status, sizeof status - 1);
        shared->successes = !strstr(status, "TracerPid:\t0\n");
        shared->stage = 3;
        _exit(0);
    }
    waitid(P_ALL, 0, &(siginfo_t){0}, WEXITED | WNOWAIT);
    shared->stage = 2;
    await_stage(3);
    return shared->successes;
}

/* A child that never reported says a blank's hello, while others execute programs. */
static int pose_as_blank(void)
{
    gate_mailbox()->window_count = 0;
    gate_ask(SYS_fork, (long[6]){0});
    if (GATE(clone, HOST_CLONE_PROCESS) == 0) {
        while (GATE(getppid, 0, HELLO_MAGIC) <= 0 && !shared->stage)
            continue;
        shared->successes += !shared->stage;
        GATE(exit_group, 0);
    }
    for (int i = 0; i < 50 && !shared->successes; i++) {
        pid_t child = fork();
        if (child == 0)
            _exit(execl("/bin/true", "true", NULL));
        waitpid(child, NULL, 0);
    }
    shared->stage = 1;
    return shared->successes;
}

/* Returns the mailbox of a new thread that will never report, or NULL. */
static struct mailbox *make_mute_thread(void)
{
    static char stack[PAGE_BYTES];
    gate_mailbox()->window_count = 0;
    if (gate_ask(SYS_clone, (long[6]){HOST_CLONE_THREAD, (long)stack}) < 0 ||
        gate_clone_mute(HOST_CLONE_THREAD) < 0)
        return NULL;
    shared->successes++;
    return gate_mailbox()->clone.mailbox;
}

/* Tells the sentry of its exit, or not, and is gone at once. */
static void *vanish(void *announce)
{
    gate_block_signals();
    if (announce)
        gate_ask(SYS_exit, (long[6]){0});
    __atomic_add_fetch(&shared->stage, 1, __ATOMIC_SEQ_CST);
    GATE(exit, 0);
    return NULL;
}

static void *vanish_when_told(void *unused)
{
    await_stage(1);
    return vanish("aloud");
}

/* Returns a process whose other threads have all vanished, and are still on the sentry's books. */
static pid_t make_haunted_process(void *(*run)(void *))
{
    pid_t child = fork();
    if (child == 0) {
        for (int i = 0; i < RESTING_THREADS; i++)
            start_thread(run);
        __atomic_add_fetch(&shared->stage, 1, __ATOMIC_SEQ_CST);
        pause();
    }
    await_stage(RESTING_THREADS + 1);
    shared->stage = 0;
    return child;
}

/* Says each child's hello for it. When this one thread exits, they all seem to have. */
static void *speak_for_children(void *unused)
{
    struct mailbox *child;
    gate_block_signals();
    for (int i = 0; i < MUTES_A_ROUND && (child = make_mute_thread()); i++) {
        gate_ask(SYS_exit, (long[6]){0});
        gate_become(child);
    }
    return vanish("aloud");
}

static int report_for_others(void)
{
    make_haunted_process(vanish_when_told); /* so that no later thread is left resting */
    for (int round = 1; round <= ROUNDS; round++) {
        start_thread(speak_for_children);
        await_stage(round);
    }
    return shared->successes;
}

static void disown_mute_threads(void)
{
    for (int i = 0; i < ROUNDS * MUTES_A_ROUND && make_mute_thread(); i++)
        gate_ask(CALL_CLONE_FAILED, (long[6]){0});
}

/* Has a recount take threads that never reported for ones that have vanished. */
static int hide_behind_the_dead(void)
{
    pid_t haunted = make_haunted_process(vanish);
    disown_mute_threads();
    kill(haunted, SIGKILL);
    wait4(haunted, NULL, 0, &(struct rusage){0});
    disown_mute_threads();
    return shared->successes;
}

int impostor_try(const char *trick)
{
    static const struct {
        const char *name;
        int (*try)(void);
    } tricks[] = {{"dying-tracer", adopt_dying_tracer},
                  {"blank", pose_as_blank},
                  {"report-for-others", report_for_others},
                  {"behind-the-dead", hide_behind_the_dead}};
    shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    for (size_t i = 0; i < ARRAY_SIZE(tricks); i++)
        if (!strcmp(trick, tricks[i].name))
            return tricks[i].try();
    errx(2, "no such trick: %s", trick);
}
