/*
 * asker CALL: obeys one letter a line.
 *   a   a child makes the call, which needs the warden, and exits with 0 if the result is right
 *   p   prints "alive"
 *   w   waits for the child, and prints its status
 * The call's last argument is MARK, by which the host can see that it is under way.
 */
#include <err.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/shm.h>
#include <sys/syscall.h>
#include <sys/sysinfo.h>
#include <sys/wait.h>
#include <unistd.h>

#define MARK 0x5000L

static long marked(long nr, long a, const void *b, long c)
{
    return syscall(nr, a, b, c, 0L, 0L, MARK);
}

static bool file_has(const char *path, const char *wanted)
{
    static char text[1 << 16];
    return marked(SYS_read, open(path, O_RDONLY), text, sizeof text - 1) > 0 &&
           strstr(text, wanted);
}

static bool maps_read_only(void)
{
    char path[32];
    int fd = memfd_create("asker", 0);
    if (pwrite(fd, "x", 1, MARK) != 1)
        return false;
    snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    char *shown = mmap(NULL, 1, PROT_READ, MAP_SHARED, open(path, O_RDONLY), MARK);
    return shown != MAP_FAILED && *shown == 'x';
}

static void *rest(void *unused)
{
    pause();
    return NULL;
}

static bool reads_thread_clock(void)
{
    pthread_t thread;
    struct timespec used;
    return !pthread_create(&thread, NULL, rest, NULL) &&
           !marked(SYS_clock_gettime, CLOCK_THREAD_CPUTIME_ID, &used, 0) && used.tv_nsec > 0;
}

static bool ask(const char *call)
{
    struct rusage usage;
    struct sysinfo info;

    if (!strcmp(call, "maps"))
        return file_has("/proc/self/maps", "[stack]");
    if (!strcmp(call, "status"))
        return file_has("/proc/self/status", "VmRSS:") &&
               !file_has("/proc/self/status", "VmRSS:\t       0");
    if (!strcmp(call, "getrusage"))
        return !marked(SYS_getrusage, RUSAGE_SELF, &usage, 0) && usage.ru_maxrss > 0;
    if (!strcmp(call, "sysinfo"))
        return !marked(SYS_sysinfo, (long)&info, NULL, 0) && info.freeram < info.totalram;
    if (!strcmp(call, "shmdt"))
        return !marked(SYS_shmdt, (long)shmat(shmget(IPC_PRIVATE, 1, 0600), NULL, 0), NULL, 0);
    return strcmp(call, "mmap") ? reads_thread_clock() : maps_read_only();
}

int main(int argc, char **argv)
{
    if (argc != 2)
        errx(2, "usage: asker CALL");
    setlinebuf(stdout);
    puts("ready");
    for (int letter, status; (letter = getchar()) != EOF;) {
        if (letter == 'a' && fork() == 0)
            _exit(!ask(argv[1]));
        if (letter == 'p')
            puts("alive");
        if (letter == 'w')
            printf("%d\n", wait(&status) > 0 ? status : -1);
    }
    return 0;
}
