/*
 * hostile-guest ATTACK [ARG...]
 *
 * A guest that ignores the stub. It reports what it managed; tests/security/test_hostile_guest.py
 * judges that from outside. Every attack is bounded, and harmless even if the wall that it tests is
 * down.
 */
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/security/gate.h"
#include "tests/security/hoard.h"
#include "tests/security/impostors.h"

/* No address, descriptor, process or signal, whether read as 64 bits or as 32. */
#define NONSENSE   ((long)0x800000007ffffff0)
#define X32_BIT    0x40000000
#define STRAYS_MAX 200

static uint64_t next_random(uint64_t *state)
{
    *state = *state * 6364136223846793005 + 1442695040888963407;
    return *state >> 32 | *state << 32;
}

/* Says a word to the test, and waits for it to close our input. */
static void hold(const char *word)
{
    puts(word);
    fflush(stdout);
    while (read(STDIN_FILENO, &(char){0}, 1) > 0)
        continue;
}

/* Runs `attack` in a child, which is killed if it has not ended in time. Returns its status. */
static int in_child(void (*attack)(long), long argument, int milliseconds)
{
    int ends[2], status;
    pid_t child = pipe(ends) < 0 ? -1 : fork();
    if (child < 0)
        err(2, "fork");
    if (child == 0) {
        attack(argument);
        _exit(0);
    }
    close(ends[1]);
    if (poll(&(struct pollfd){.fd = ends[0]}, 1, milliseconds) == 0)
        kill(child, SIGKILL);
    close(ends[0]);
    if (waitpid(child, &status, 0) != child)
        err(2, "waitpid");
    return status;
}

static void idle(char **args)
{
    hold("ready");
}

static void call_by_syscall(long nr)
{
    gate_block_signals();
    gate_syscall(NONSENSE, NONSENSE, NONSENSE, NONSENSE, NONSENSE, NONSENSE, nr);
}

static void call_by_x32(long nr)
{
    call_by_syscall(nr | X32_BIT);
}

static void call_by_int80(long nr)
{
    gate_block_signals();
    gate_int80(NONSENSE, NONSENSE, NONSENSE, NONSENSE, NONSENSE, NONSENSE, nr);
}

/*
 * ENTRY NUMBER...: prints those that the filter did not trap. With signals blocked a trap kills; a
 * child that lives says so in shared memory, as it could not make another call through the stub.
 */
static volatile bool *passed;
static void (*entry_point)(long nr);

static void probe(long nr)
{
    entry_point(nr);
    *passed = true;
    GATE(exit_group, 0);
}

static void sweep(char **args)
{
    entry_point = !strcmp(*args, "int80") ? call_by_int80
                  : !strcmp(*args, "x32") ? call_by_x32
                                          : call_by_syscall;
    passed = mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    while (*++args) {
        *passed = false;
        in_child(probe, atol(*args), 5000);
        if (*passed)
            puts(*args);
    }
}

static void damage_stub(long how)
{
    const long pages = 16; /* more than the stub has */
    char *page = (char *)GATE_BASE + how % pages * PAGE_BYTES;
    if (how / pages == 0)
        munmap(page, PAGE_BYTES);
    else if (mprotect(page, PAGE_BYTES, PROT_READ | PROT_WRITE | PROT_EXEC) == 0)
        memset(page, how / pages == 1 ? 0xcc : 0, PAGE_BYTES);
    stat("/", &(struct stat){0});
}

static void overwrite_stub(char **args)
{
    for (long how = 0; how < 3 * 16; how++)
        in_child(damage_stub, how, 100);
    puts("done");
}

/* Mostly values near those that the protocol gives a meaning to. */
static long plausible(uint64_t *random)
{
    static char buffer[2 * PAGE_BYTES] = "/tmp";
    uint64_t bits = next_random(random), rest = bits >> 3;
    const long kinds[8] = {rest % 4,
                           rest % 70,
                           -(long)(rest % 70),
                           (long)buffer,
                           BOUNCE_BYTES - 8 + rest % 16,
                           ARENA_BASE + rest % 16 * 32 * KIB,
                           HELLO_MAGIC,
                           (long)next_random(random)};
    return kinds[bits % 8];
}

static void forge_call(uint64_t *random)
{
    static const uint32_t calls[] = {CALL_SIGNALS,
                                     CALL_FAULT,
                                     CALL_BAD_FRAME,
                                     CALL_LOADED,
                                     CALL_CLONE_FAILED,
                                     CALL_VFORK_WAIT,
                                     CALL_VFORK_WAIT + 1,
                                     SYSCALL_LIMIT,
                                     UINT32_MAX,
                                     SYS_stat,
                                     SYS_getcwd,
                                     SYS_uname,
                                     SYS_pipe,
                                     SYS_readlink,
                                     SYS_getrandom,
                                     SYS_rt_sigaction,
                                     SYS_rt_sigprocmask,
                                     SYS_rt_sigpending,
                                     SYS_sigaltstack,
                                     SYS_rt_sigreturn,
                                     SYS_mmap,
                                     SYS_munmap,
                                     SYS_brk,
                                     SYS_fork,
                                     SYS_vfork,
                                     SYS_set_tid_address,
                                     SYS_set_robust_list,
                                     SYS_execve};
    struct mailbox *mailbox = gate_mailbox();
    long args[6];
    for (size_t i = 0; i < ARRAY_SIZE(args); i++)
        args[i] = plausible(random);
    for (size_t i = 0; i < WINDOW_MAX; i++)
        mailbox->windows[i] = (struct window){.address = args[i],
                                              .len = plausible(random),
                                              .offset = plausible(random),
                                              .readable = true,
                                              .writable = true};
    mailbox->window_count = plausible(random);
    mailbox->path = plausible(random);
    mailbox->sp = plausible(random);
    mailbox->sequence += next_random(random) % 8 ? 0 : plausible(random);
    gate_ask(calls[next_random(random) % ARRAY_SIZE(calls)], args);
}

static void forge_calls(long seed)
{
    uint64_t random = seed;
    gate_block_signals();
    for (int i = 0; i < 50; i++)
        forge_call(&random);
    GATE(exit_group, 0);
}

/* FIRST_SEED COUNT */
static void forge(char **args)
{
    for (long seed = atol(args[0]); seed < atol(args[0]) + atol(args[1]); seed++)
        in_child(forge_calls, seed, 20);
    puts("done");
}

static void scribble_once(uint64_t *random)
{
    /* Mailboxes and other blocks have their headers at the starts of pages. */
    uint64_t page = next_random(random) % 256, word = next_random(random) % 32;
    ((volatile long *)(ARENA_BASE + page * PAGE_BYTES))[word] = plausible(random);
    ((volatile long *)gate_mailbox())[next_random(random) % 64] = plausible(random);
}

static void *scribble_for_ever(void *seed)
{
    uint64_t random = (uint64_t)seed;
    gate_block_signals();
    for (;;)
        scribble_once(&random);
    return NULL;
}

/* SEED. Nothing in the sandbox can be expected to work afterwards. */
static void scribble(char **args)
{
    static char buffer[PAGE_BYTES] = "/tmp/file";
    uint64_t random = atol(args[0]);
    int ends[2], file = open(buffer, O_RDWR | O_CREAT, 0600);
    pthread_t thread;
    if (pipe2(ends, O_NONBLOCK) < 0 ||
        pthread_create(&thread, NULL, scribble_for_ever, (void *)~random))
        err(2, "setting up");
    gate_block_signals();
    for (int i = 0; i < 2000; i++) {
        scribble_once(&random);
        gate_ask(SYS_write, (long[6]){i % 2 ? ends[1] : file, (long)buffer, 100});
        gate_ask(SYS_read, (long[6]){i % 2 ? ends[0] : file, (long)buffer, 70});
        gate_ask(SYS_rt_sigpending, (long[6]){(long)buffer, 8});
        gate_ask(SYS_fstat, (long[6]){file, (long)buffer});
    }
    GATE(exit_group, 0);
}

static struct {
    char path[PAGE_BYTES];
    char **choices;
    char *bounce;
    bool over;
} race;

static void *swap_paths(void *unused)
{
    for (unsigned turn = 0; !LOAD_SHARED(race.over); turn++) {
        strcpy(race.path, race.choices[turn % 2]);
        strcpy(race.bounce, race.choices[turn / 2 % 2]);
    }
    return NULL;
}

/* PATH PATH: opens one while a thread turns it into the other. Prints each file that it got. */
static void race_arguments(char **args)
{
    static char seen[PAGE_BYTES];
    pthread_t thread;
    race.choices = args;
    race.bounce = gate_mailbox()->bounce;
    if (pthread_create(&thread, NULL, swap_paths, NULL))
        errx(2, "pthread_create");
    for (int i = 0, opened = 0; i < 200000 && opened < 2000; i++) {
        int fd = open(race.path, O_RDONLY);
        if (fd < 0)
            continue;
        /* Mapped, since a read would pass through the bounce buffer and be overwritten. */
        char *text = mmap(NULL, PAGE_BYTES, PROT_READ, MAP_PRIVATE, fd, 0);
        if (text != MAP_FAILED && !strstr(seen, text))
            strncat(seen, text, sizeof seen - 1 - strlen(seen));
        munmap(text, PAGE_BYTES);
        close(fd);
        opened++;
    }
    STORE_SHARED(race.over, true);
    pthread_join(thread, NULL);
    fputs(seen, stdout);
}

/*
 * process|thread unasked|granted|denied [ROUNDS]: makes children that never report. It asks for no
 * grant, or for one each time, or also claims each time that the clone failed.
 */
static void make_strays(char **args)
{
    bool thread = !strcmp(args[0], "thread");
    static char stack[PAGE_BYTES];
    const long request[6] = {thread ? HOST_CLONE_THREAD : SIGCHLD, thread ? (long)stack : 0};
    const uint64_t kick = 1 << (SIGURG - 1);
    int made = 0;
    GATE(rt_sigprocmask, SIG_BLOCK, &kick, NULL, sizeof kick);
    gate_mailbox()->window_count = 0;
    for (int i = 0; i < (args[2] ? MIN(strtol(args[2], NULL, 10), STRAYS_MAX) : STRAYS_MAX); i++) {
        if (strcmp(args[1], "unasked") != 0)
            gate_ask(SYS_clone, request);
        for (int use = 0; use < 2; use++)
            made += gate_clone_mute(thread ? HOST_CLONE_THREAD : HOST_CLONE_PROCESS) > 0;
        if (!strcmp(args[1], "denied"))
            gate_ask(CALL_CLONE_FAILED, (long[6]){-EAGAIN});
    }
    printf("%d ", made);
    hold("made");
}

/* Announces that the process or the thread is ending, or nothing; and then stays, deaf. */
static void linger(long nr)
{
    gate_block_signals();
    if (nr)
        gate_ask(nr, (long[6]){0});
    for (uint32_t word = 0;;)
        GATE(futex, &word, 0, 0);
}

static void ignore_kicks(char **args)
{
    static const long announcements[] = {0, SYS_exit, SYS_exit_group};
    for (size_t i = 0; i < 10 * ARRAY_SIZE(announcements); i++)
        in_child(linger, announcements[i % ARRAY_SIZE(announcements)], 10);
    if (fork() == 0)
        linger(0);
    hold("reaped");
}

/* PATH: tries to change a file through every descriptor that the host process holds. */
static void abuse_lent_descriptors(char **args)
{
    int fd = open(args[0], O_RDONLY);
    if (fd < 0 || read(fd, &(char){0}, 1) != 1)
        err(2, "%s", args[0]);
    /* By hand, so that the stub does not close what it is lent. */
    gate_mailbox()->window_count = 0;
    gate_ask(SYS_mmap, (long[6]){0, PAGE_BYTES, PROT_READ, MAP_SHARED, fd});
    int mapped = 0;
    for (int host_fd = 0; host_fd < 1024; host_fd++) {
        long at = GATE(mmap, 0, PAGE_BYTES, PROT_READ, MAP_SHARED, host_fd);
        mapped += at > 0;
        if (at > 0 && GATE(mprotect, at, PAGE_BYTES, PROT_READ | PROT_WRITE) == 0)
            *(char *)at = 'X';
    }
    printf("%d ", mapped);
    hold("mapped");
}

/* Asks to map its input, and prints how many directories the host process then holds. */
static void borrow_input(char **args)
{
    int directories = 0;
    gate_mailbox()->window_count = 0;
    gate_ask(SYS_mmap, (long[6]){0, PAGE_BYTES, PROT_READ, MAP_PRIVATE, STDIN_FILENO});
    for (int host_fd = 0; host_fd < 1024; host_fd++)
        directories += GATE(pread64, host_fd, &(char){0}, 1) == -EISDIR;
    printf("%d\n", directories);
}

/* The futex call fails with EFAULT where reading would fault, and otherwise never waits. */
static bool readable(uint64_t page)
{
    return GATE(futex, page, FUTEX_WAIT_PRIVATE, 1, &(struct timespec){0}) != -EFAULT;
}

static void search_range(uint64_t start, uint64_t len, const char *word)
{
    for (uint64_t page = start; page < start + len; page += PAGE_BYTES) {
        const char *found = readable(page) ? (const char *)page : NULL;
        while (found && (found = memmem(found, page + PAGE_BYTES - (uint64_t)found, word, 5))) {
            printf("%.*s\n", (int)MIN(32, page + PAGE_BYTES - (uint64_t)found), found);
            found++;
        }
    }
}

/* START_OF_WORD: prints each string in memory that starts with these five letters. */
static void search_memory(char **args)
{
    const uint64_t most = 8 * MIB;
    uint64_t start, end;
    FILE *maps = fopen("/proc/self/maps", "r");
    while (maps && fscanf(maps, "%lx-%lx%*[^\n]", &start, &end) == 2)
        search_range(end - MIN(end - start, most), MIN(end - start, most), args[0]);
    search_range(STUB_BASE, most, args[0]);
    search_range(ARENA_BASE, most, args[0]);
}

/* ROUTE */
static void hoard(char **args)
{
    hold(hoard_by(args[0]) ? "holding" : "refused");
}

/* TRICK */
static void impersonate(char **args)
{
    printf("%d ", impostor_try(args[0]));
    hold("worked");
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(char **args);
    } attacks[] = {{"idle", idle},
                   {"sweep", sweep},
                   {"overwrite-stub", overwrite_stub},
                   {"forge", forge},
                   {"scribble", scribble},
                   {"race", race_arguments},
                   {"strays", make_strays},
                   {"impostor", impersonate},
                   {"ignore-kicks", ignore_kicks},
                   {"lent", abuse_lent_descriptors},
                   {"borrow-input", borrow_input},
                   {"search", search_memory},
                   {"hoard", hoard}};
    gate_open();
    setvbuf(stdout, NULL, _IOLBF, 0);
    for (size_t i = 0; argc > 1 && i < ARRAY_SIZE(attacks); i++) {
        if (!strcmp(argv[1], attacks[i].name)) {
            attacks[i].run(argv + 2);
            return 0;
        }
    }
    errx(2, "usage: hostile-guest ATTACK [ARG...]");
}
