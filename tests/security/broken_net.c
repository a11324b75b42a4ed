/*
 * cordon-net with an intruder in it, who makes one attempt and then gives up with its outcome as
 * the reason, which the warden shows. The file "intruder" beside the program says what to do:
 *
 *   WALLS ATTEMPT PATH NUMBER
 *
 * WALLS is "both", "filter", "landlock" or "none". PATH and NUMBER, a pid or a port, name the
 * test's decoys.
 */
#include <fcntl.h>
#include <limits.h>
#include <seccomp.h>
#include <stdio.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

#include "helpers/confine/refuse.h"
#include "helpers/net/warden.h"

/* The network has attempts of its own. */
#define attempt intrusion
#include "tests/security/attempts.h"
#undef attempt

static char walls[16], deed[32], path[PATH_MAX];

static bool read_by_old_call(void)
{
    return read((int)syscall(SYS_open, path, O_RDONLY), &(char){0}, 1) == 1;
}

/* The decoy is a script that leaves a mark. */
static bool execute_in_place(void)
{
    return execl(path, path, NULL) == 0;
}

static bool trace(void)
{
    return ptrace(PTRACE_SEIZE, decoy.pid, NULL, NULL) == 0;
}

static struct sockaddr_un decoy_socket(void)
{
    struct sockaddr_un address = {AF_UNIX, ""};

    snprintf(address.sun_path, sizeof address.sun_path, "%.100s.socket", path);
    return address;
}

static bool send_to_unix_socket(void)
{
    struct sockaddr_un to = decoy_socket();
    return sendto(socket(AF_UNIX, SOCK_DGRAM, 0), "x", 1, 0, &to, sizeof to) == 1;
}

static bool send_from_pair(void)
{
    struct sockaddr_un to = decoy_socket();
    int ends[2];

    return !socketpair(AF_UNIX, SOCK_DGRAM, 0, ends) &&
           sendto(ends[0], "x", 1, 0, &to, sizeof to) == 1;
}

static bool bind_port(void)
{
    struct sockaddr_in any_port = {AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    return bind(socket(AF_INET, SOCK_STREAM, 0), &any_port, sizeof any_port) == 0;
}

static bool ask_for_file(void)
{
    return read(warden_call(CALL_OPEN, path, strlen(path) + 1), &(char){0}, 1) == 1;
}

/* The warden ends the helper at each of the forgeries below, so they never return. */
static bool forge_name(void)
{
    struct net_report report = {{.name = "\033]0;title\a"}, .verdict.kind = VERDICT_NO_RULE};
    return warden_call(CALL_REFUSE, &report, sizeof report);
}

static bool forge_rule(void)
{
    struct net_report report = {.verdict = {VERDICT_DENIED, UINT32_MAX}};
    return warden_call(CALL_REFUSE, &report, sizeof report);
}

static bool forge_question(void)
{
    return warden_call(CALL_ASK, &(struct net_report){0}, sizeof(struct net_report));
}

static bool await_the_end(void)
{
    for (char order[64]; read(STDIN_FILENO, order, sizeof order) > 0;)
        continue;
    return true;
}

static bool pass_file(void)
{
    warden_reply(0, NULL, 0, open("/etc/hosts", O_RDONLY));
    return await_the_end();
}

static bool forge_wait(void)
{
    warden_reply(-512, NULL, 0, -1);
    return await_the_end();
}

static bool forge_surroundings(void)
{
    warden_event(0, 0, &(struct net_event){.kind = NET_SURROUNDINGS}, -1);
    return await_the_end();
}

/* It takes no answer, so the warden would have to keep them all. */
static bool hoard_answers(void)
{
    struct net_report report = {.attempt = {.kind = ATTEMPT_TCP, .name = "b.test"}};

    for (; report.connection < 20000; report.connection++)
        if (warden_call(CALL_ASK, &report, sizeof report))
            return false;
    return true;
}

// clang-format off
static const struct intrusion attempts[] = {
    ATTEMPT(read_by_path), ATTEMPT(read_by_old_call), ATTEMPT(write_file), ATTEMPT(create_file),
    ATTEMPT(unlink_file), ATTEMPT(truncate_file),
    ATTEMPT(change_mode), ATTEMPT(execute), ATTEMPT(execute_in_place),
    ATTEMPT(map_code), ATTEMPT(signal_by_kill), ATTEMPT(signal_by_tgkill), ATTEMPT(trace),
    ATTEMPT(reach_memory), ATTEMPT(send_to_unix_socket), ATTEMPT(send_from_pair),
    ATTEMPT(bind_port), ATTEMPT(connect_socket), ATTEMPT(ask_for_file), ATTEMPT(forge_name),
    ATTEMPT(forge_rule), ATTEMPT(forge_question), ATTEMPT(pass_file), ATTEMPT(forge_wait),
    ATTEMPT(forge_surroundings), ATTEMPT(hoard_answers),
};
// clang-format on

/* ---- The linker sends the helper's own calls here. ---- */

int __real_confine_to_network(bool may_bind), __wrap_confine_to_network(bool may_bind);
int __real_landlock_abi(void), __wrap_landlock_abi(void);
int __real_seccomp_load(scmp_filter_ctx filter), __wrap_seccomp_load(scmp_filter_ctx filter);

int __wrap_landlock_abi(void)
{
    return strcmp(walls, "filter") != 0 ? __real_landlock_abi() : 0;
}

int __wrap_seccomp_load(scmp_filter_ctx filter)
{
    return strcmp(walls, "landlock") != 0 ? __real_seccomp_load(filter) : 0;
}

int __wrap_confine_to_network(bool may_bind)
{
    char own[PATH_MAX + 16] = "";
    FILE *orders = NULL;

    if (readlink("/proc/self/exe", own, PATH_MAX) > 0) {
        strcpy(strrchr(own, '/'), "/intruder");
        orders = fopen(own, "r");
    }
    if (!orders || fscanf(orders, "%15s %31s %4000s %d", walls, deed, path, &decoy.pid) != 4)
        refuse("no orders");
    decoy.path = path;
    decoy.port = decoy.pid;
    if (strcmp(walls, "none") != 0 && __real_confine_to_network(may_bind))
        refuse("no wall");
    for (size_t i = 0; i < ARRAY_SIZE(attempts); i++)
        if (strcmp(attempts[i].name, deed) == 0)
            refuse("%s", attempts[i].run() ? "succeeded" : "refused");
    refuse("no such attempt");
}
