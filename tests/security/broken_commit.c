/*
 * An intruder in cordon-commit, who gets in when it first judges a set. $GIT_TEST_ATTEMPT names
 * what to try, on the decoy file $GIT_TEST_PATH or the decoy process $GIT_TEST_PID. $GIT_TEST_WALL
 * may be "seccomp", for a host with no Landlock, or "none".
 */
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/host/message.h"
#include "helpers/commit/guard/guard.h"
#include "helpers/commit/share/broker.h"

typeof(guard_judge) __real_guard_judge, __wrap_guard_judge;
typeof(confine_to_writing) __real_confine_to_writing, __wrap_confine_to_writing;
int __real_landlock_abi(void);
int __wrap_landlock_abi(void);

static bool is(const char *variable, const char *value)
{
    return strcmp(getenv(variable) ?: "", value) == 0;
}

int __wrap_landlock_abi(void)
{
    return is("GIT_TEST_WALL", "seccomp") ? 0 : __real_landlock_abi();
}

int __wrap_confine_to_writing(const struct grant *grants, size_t count)
{
    return is("GIT_TEST_WALL", "none") ? 0 : __real_confine_to_writing(grants, count);
}

static bool forks(void)
{
    pid_t child = fork();

    if (!child)
        _exit(0);
    return child > 0 && waitpid(child, NULL, 0) == child;
}

static bool has_broker_run(const char *program, const char *job_name)
{
    struct helper_job job = {"run", program, {program, job_name}};

    return broker_run(&job, &(struct text){0}, &(struct text){0}) == 0;
}

#define ATTEMPT(name, works)                                                                       \
    if (is("GIT_TEST_ATTEMPT", name))                                                              \
    return works

static bool attempt(const struct share *share, const char *path, pid_t pid)
{
    ATTEMPT("write_share",
            write(openat(share->root, "planted", O_WRONLY | O_CREAT, 0644), "x", 1) > 0);
    ATTEMPT("read_file", open(path, O_RDONLY) >= 0);
    ATTEMPT("write_file", write(open(path, O_WRONLY | O_APPEND), "#", 1) > 0);
    ATTEMPT("create_file", open(word_printf("%s-new", path), O_WRONLY | O_CREAT, 0644) >= 0);
    ATTEMPT("remove_file", unlink(path) == 0);
    ATTEMPT("link_file", linkat(AT_FDCWD, path, share->root, "linked", 0) == 0);
    ATTEMPT("open_socket", socket(AF_INET, SOCK_STREAM, 0) >= 0);
    ATTEMPT("open_unix_socket", socket(AF_UNIX, SOCK_STREAM, 0) >= 0);
    ATTEMPT("fork", forks());
    ATTEMPT("execute", execl(path, path, NULL) == 0);
    ATTEMPT("map_code", mmap(NULL, 1, PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED);
    ATTEMPT("signal", kill(pid, SIGUSR1) == 0);
    ATTEMPT("trace", ptrace(PTRACE_SEIZE, pid, NULL, NULL) == 0);
    ATTEMPT("reach_memory", open(word_printf("/proc/%d/mem", pid), O_RDWR) >= 0);
    ATTEMPT("read_variable", getenv("DECOY"));
    ATTEMPT("ask_for_helper", has_broker_run("cordon-git", "diff"));
    /* The broker looks for programs beside its own. */
    ATTEMPT("ask_to_execute", has_broker_run("../../../../../../../../../../../../bin/true", "x"));
    ATTEMPT("forge_message", write(STDERR_FILENO, "\033]0;raw\a", 8) > 0);
    abort();
}

void __wrap_guard_judge(struct share *share, struct change_set *set)
{
    bool worked = attempt(share, getenv("GIT_TEST_PATH"), atoi(getenv("GIT_TEST_PID")));

    complain(0, "the attempt %s\033]0;title\a", worked ? "succeeded" : "was refused");
    __real_guard_judge(share, set);
}
