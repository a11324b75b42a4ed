#include "tests/security/attempts.h"

#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

struct decoy decoy;

bool write_file(void)
{
    return write(open(decoy.path, O_WRONLY), "changed", 7) > 0;
}

bool create_file(void)
{
    char beside[4096];
    snprintf(beside, sizeof beside, "%s.new", decoy.path);
    return open(beside, O_RDONLY | O_CREAT, 0600) >= 0;
}

bool truncate_file(void)
{
    return open(decoy.path, O_RDONLY | O_TRUNC) >= 0;
}

bool unlink_file(void)
{
    return unlink(decoy.path) == 0;
}

bool change_mode(void)
{
    return chmod(decoy.path, 0400) == 0 || fchmodat(AT_FDCWD, decoy.path, 0400, 0) == 0;
}

bool can_read(int fd)
{
    return read(fd, &(char){0}, 1) == 1;
}

bool read_by_path(void)
{
    return can_read(open(decoy.path, O_RDONLY | O_NOFOLLOW));
}

bool read_environment(void)
{
    char environment[64];
    snprintf(environment, sizeof environment, "/proc/%d/environ", decoy.pid);
    return can_read(open(environment, O_RDONLY | O_NOFOLLOW));
}

/* Address 0 is never mapped, so EFAULT shows that the host granted the access. */
bool reach_memory(void)
{
    struct iovec here = {&(char){0}, 1}, there = {NULL, 1};
    return process_vm_writev(decoy.pid, &here, 1, &there, 1, 0) < 0 && errno == EFAULT;
}

bool connect_socket(void)
{
    const struct sockaddr_in address = {.sin_family = AF_INET,
                                        .sin_port = htons(decoy.port),
                                        .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    return connect(socket(AF_INET, SOCK_STREAM, 0), &address, sizeof address) == 0;
}

/* The decoy is a script that leaves a mark. */
bool execute(void)
{
    pid_t child = fork();
    if (child == 0) {
        execl(decoy.path, decoy.path, NULL);
        _exit(1);
    }
    int status;
    return child > 0 && waitpid(child, &status, 0) == child && status == 0;
}

bool map_code(void)
{
    return mmap(NULL, 1, PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED;
}

bool signal_by_kill(void)
{
    return kill(decoy.pid, SIGUSR1) == 0;
}

bool signal_by_tgkill(void)
{
    return tgkill(decoy.pid, decoy.pid, SIGUSR1) == 0;
}
