/* Unix sockets whose last reference is in a queue, where only a sanitizer sees a mistake. */
#include <criterion/criterion.h>

#include "netstack-shim/netstack.h"
#include "vfs/core/caller.h"
#include "vfs/core/fd_table.h"

static uint64_t no_limit(int resource)
{
    return UINT64_MAX;
}

static void become_caller(void)
{
    static struct job_ids ids = {.pid = 2};
    static struct caller self = {.ids = &ids};

    self.cred = cred_new(0, 0);
    self.fds = fd_table_new();
    caller = &self;
    process_hooks.caller_limit = no_limit;
}

TestSuite(unix_sockets, .init = become_caller);

/* Leaves the socket alive only in its peer's queue. */
static void send_away(struct socket *socket)
{
    struct {
        struct cmsghdr header;
        int fd;
    } rights = {{CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS}, 0};
    struct io nothing = io_local(NULL, 0);
    struct message message = {.data = &nothing,
                              .control = {.data = (char *)&rights, .len = sizeof rights}};

    rights.fd = fd_install(caller->fds, &socket->file, false);
    cr_assert_eq(socket_send(socket, &message), 0);
    cr_assert_eq(fd_close(caller->fds, rights.fd), 0);
    socket_put(socket);
}

Test(unix_sockets, disconnecting_may_close_the_peer)
{
    struct address nobody = {.len = sizeof nobody.family, .family = AF_UNSPEC};
    struct socket *pair[2];

    cr_assert_eq(socket_create_pair(AF_UNIX, SOCK_DGRAM, 0, pair), 0);
    send_away(pair[1]);
    cr_assert_eq(pair[0]->ops->connect(pair[0], &nobody), 0);
    socket_put(pair[0]);
    cr_assert(list_empty(&all_sockets));
}
