/* crash HOW: faults in one of several ways. Exits with 0 if it outlives that. */
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

static void *store_at(void *address)
{
    *(volatile int *)address = 1; // NOLINT(clang-analyzer-core.NullDereference)
    return NULL;
}

static void do_nothing(int signal)
{
}

static void fault_again(int signal)
{
    store_at(NULL);
}

int main(int argc, char **argv)
{
    const char *how = argv[argc - 1];
    sigset_t all;
    pthread_t thread;

    sigfillset(&all);
    if (strcmp(how, "raised") == 0)
        return raise(SIGSEGV) || raise(SIGTERM) || raise(SIGKILL);
    if (strcmp(how, "abort") == 0)
        abort();
    if (strcmp(how, "breakpoint") == 0)
        __asm__ volatile("int3");
    if (strcmp(how, "illegal") == 0)
        __builtin_trap();
    if (strcmp(how, "blocked") == 0)
        sigprocmask(SIG_BLOCK, &all, NULL);
    if (strcmp(how, "ignored") == 0)
        signal(SIGSEGV, SIG_IGN);
    if (strcmp(how, "handled-once") == 0)
        sysv_signal(SIGSEGV, do_nothing);
    if (strcmp(how, "in-handler") == 0)
        signal(SIGSEGV, fault_again);
    if (strcmp(how, "in-thread") == 0)
        return pthread_create(&thread, NULL, store_at, NULL) || pthread_join(thread, NULL);
    store_at(NULL);
}
