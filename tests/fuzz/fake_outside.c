#include "tests/fuzz/fake_outside.h"

#include <arpa/inet.h>
#include <arpa/nameser.h>
#include <errno.h>
#include <fcntl.h>
#include <ifaddrs.h>
#include <netdb.h>
#include <signal.h>
#include <unistd.h>

#include "base/endpoint.h"
#include "base/loop.h"
#include "base/timer.h"
#include "tests/fuzz/world.h"
#include "warden/oversight/approval.h"

#define SOCKETS_MAX 64

/* Every name resolves to both. Only the second is public, so only it may be dialled. */
#define PRIVATE_ADDRESS 0x0a000001
#define PUBLIC_ADDRESS  0x01020304
#define ALLOWED_NETWORK 0xc0000200
#define PUBLISHED_PORT  8080

static struct {
    int far_ends[SOCKETS_MAX];
    size_t count;
    bool open;
    struct cursor speech;
    bool asked;
    void *(*thread)(void *);
    unsigned thread_count;
    nanos now;
} outside;

void outside_reset(bool open)
{
    memset(&outside, 0, sizeof outside);
    outside.open = open;
    outside.now = 100000000 * SECOND; /* so far ahead that the loop's real alarm never rings */
}

void outside_servers_speak(void)
{
    for (size_t i = 0; i < outside.count; i++)
        send(outside.far_ends[i], "hello", 5, MSG_DONTWAIT | MSG_NOSIGNAL);
}

void outside_servers_leave(void)
{
    while (outside.count > 0)
        close(outside.far_ends[--outside.count]);
}

/* A listener is one end of a pair like any other socket, so bytes make it ready. */
void outside_connect(struct cursor speech)
{
    outside.speech = speech;
    outside_servers_speak();
}

void outside_approve(unsigned answer)
{
    if (!outside.asked)
        return;
    outside.open |= answer == ANSWER_ONCE || answer == ANSWER_ALWAYS;
    approval_answer(answer);
}

void outside_pass_time(uint8_t tenths_of_seconds)
{
    outside.now += tenths_of_seconds * (SECOND / 10);
}

/* ---- The linker sends the warden's dealings with the outside here. ---- */

nanos __wrap_time_now(void)
{
    return outside.now += MICROSECOND;
}

int __wrap_nanosleep(const struct timespec *time, struct timespec *left)
{
    outside.now += 100 * timespec_to_nanos(*time); /* nothing can happen meanwhile */
    return 0;
}

int __wrap_socket(int domain, int type, int protocol)
{
    int ends[2];
    errno = EMFILE;
    if (outside.count == SOCKETS_MAX || socketpair(AF_UNIX, type | SOCK_NONBLOCK, 0, ends) < 0)
        return -1;
    outside.far_ends[outside.count++] = ends[1];
    return ends[0];
}

int __wrap_connect(int fd, const union inet_sockaddr *address, socklen_t len)
{
    uint32_t ip = ntohl(address->v4.sin_addr.s_addr);
    uint16_t port = ntohs(address->v4.sin_port);
    bool allowed =
        (ip == PUBLIC_ADDRESS && port == 443) || ((ip & ~0xffU) == ALLOWED_NETWORK && port == 53);
    REQUIRE(outside.open || (address->any.sa_family == AF_INET && allowed));
    return 0;
}

int __wrap_bind(int fd, const union inet_sockaddr *address, socklen_t len)
{
    REQUIRE(outside.open || (address->v4.sin_addr.s_addr == htonl(INADDR_LOOPBACK) &&
                             address->v4.sin_port == htons(PUBLISHED_PORT)));
    return 0;
}

ssize_t __wrap_sendto(int fd, const void *bytes, size_t len, int flags, const void *to,
                      socklen_t to_len)
{
    REQUIRE(outside.open);
    return send(fd, bytes, len, flags | MSG_NOSIGNAL);
}

int __wrap_listen(int fd, int backlog)
{
    return 0;
}

int __wrap_accept4(int listener, struct sockaddr *from, socklen_t *len, int flags)
{
    struct cursor speech = outside.speech;
    errno = EAGAIN;
    int fd = read(listener, (char[256]){0}, 256) > 0 ? __wrap_socket(0, SOCK_STREAM, 0) : -1;
    if (fd >= 0)
        send(outside.far_ends[outside.count - 1], speech.data, speech.len, MSG_NOSIGNAL);
    return fd;
}

void __wrap_limits_set_timeout(nanos timeout)
{
}

int __wrap_getifaddrs(struct ifaddrs **out)
{
    return -1;
}

/* The warden's terminal is one that the target made, and never that of whoever runs it. */
int __wrap_open(const char *path, int flags, mode_t mode)
{
    errno = ENXIO;
    return strcmp(path, "/dev/tty") ? openat(AT_FDCWD, path, flags, mode) : -1;
}

static int pose(const struct question *question)
{
    REQUIRE(!outside.asked);
    outside.asked = true;
    return 0;
}

static void withdraw(void)
{
    outside.asked = false;
}

const struct approver *__wrap_command_approver(void)
{
    static const struct approver approver = {"approver", "refused", "absent", pose, withdraw};
    return &approver;
}

static void require_allowed(const char *name)
{
    const char *suffix = name + strlen(name) - MIN(strlen(name), strlen(".sub.test"));
    REQUIRE(outside.open || !strcmp(name, "allowed.test") || !strcmp(suffix, ".sub.test"));
    REQUIRE(strcmp(name, "bad.sub.test") != 0);
}

int __wrap_res_query(const char *name, int class, int type, uint8_t *answer, int size)
{
    static const char mail[] = "\0\0\x81\x80\0\0\0\1\0\0\0\0\0\0\x0f\0\1\0\0\0\0\0\3\0\1";

    if (type != ns_t_srv || *name != '_')
        require_allowed(name);
    memcpy(answer, mail, sizeof mail);
    return sizeof mail;
}

int __wrap_getaddrinfo(const char *name, const char *service, const struct addrinfo *hints,
                       struct addrinfo **out)
{
    static union inet_sockaddr addresses[2];
    static struct addrinfo found[2];
    require_allowed(name);
    for (size_t i = 0; i < ARRAY_SIZE(found); i++) {
        struct endpoint to = {ip_from_v4(i ? PUBLIC_ADDRESS : PRIVATE_ADDRESS), 0};
        found[i] = (struct addrinfo){.ai_family = AF_INET,
                                     .ai_addrlen = endpoint_to_sockaddr(to, AF_INET, &addresses[i]),
                                     .ai_addr = &addresses[i].any,
                                     .ai_next = i ? NULL : &found[1]};
    }
    *out = found;
    return 0;
}

void __wrap_freeaddrinfo(struct addrinfo *list)
{
}

/* A look-up's thread runs to its end between two turns of the loop. */
int world_pthread_create(pthread_t *thread, const void *attributes, void *(*run)(void *),
                         void *argument)
{
    outside.thread = run;
    outside.thread_count++;
    return 0;
}

void outside_run_threads(void)
{
    loop_unlock();
    for (; outside.thread_count; outside.thread_count--)
        outside.thread(NULL);
    loop_lock();
}

int world_pthread_detach(pthread_t thread)
{
    return 0;
}

pid_t __wrap_getpgid(pid_t pid)
{
    return pid == GUEST || pid == SENTRY ? SENTRY : 1;
}

int __wrap_tgkill(pid_t pid, pid_t tid, int signal)
{
    REQUIRE(signal == 0);
    return pid == tid ? 0 : -1;
}

int __wrap_kill(pid_t pid, int signal)
{
    REQUIRE(pid == GUEST || (abs(pid) == SENTRY && (signal == SIGSTOP || signal == SIGCONT)));
    return 0;
}

int __wrap_pidfd_open(pid_t pid, unsigned flags)
{
    REQUIRE(pid == GUEST);
    errno = ENOSYS;
    return -1;
}

int __wrap_helper_open(const char *name)
{
    return -ENOENT;
}
