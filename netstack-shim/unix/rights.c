/*
 * A queued descriptor holds a reference to its file, so Unix sockets can keep each other alive with
 * no process left to receive them. As in Linux, a collector subtracts the references that come from
 * sockets in flight, keeps whatever can be reached from one that still has others, and empties the
 * queues of the rest.
 */
#include "netstack-shim/unix/unix.h"

#include <errno.h>
#include <sys/resource.h>

#include "base/heap.h"
#include "netstack-shim/core/control.h"
#include "netstack-shim/core/packet.h"
#include "vfs/core/caller.h"
#include "vfs/core/fd_table.h"

#define RIGHTS_MAX    253
#define COLLECT_DELAY (5 * MILLISECOND) /* lets one pass serve a burst of closes */
#define COLLECT_SHARE 10                /* passes take at most one part in this of the time */

struct rights {
    struct rights *next_to_free;
    size_t count;
    struct file *files[];
};

static struct list sockets_in_flight;
static size_t files_in_flight;
static nanos last_pass_took;

static struct unix_socket *unix_from_file(struct file *file)
{
    struct socket *socket = socket_from_file(file);
    return socket && socket->domain == AF_UNIX ? unix_of(socket) : NULL;
}

static struct file *take_off(struct file *file)
{
    struct unix_socket *un = unix_from_file(file);
    if (un && un->in_flight++ == 0)
        list_append(&sockets_in_flight, &un->flight_link);
    files_in_flight++;
    return file_get(file);
}

static void land(struct file *file)
{
    struct unix_socket *un = unix_from_file(file);
    if (un && --un->in_flight == 0)
        list_remove(&un->flight_link);
    files_in_flight--;
    file_put(file);
}

int rights_add(struct rights **rights, struct cursor fds)
{
    size_t had = *rights ? (*rights)->count : 0;
    size_t count = had + cursor_left(&fds) / sizeof(int);
    if (count == had)
        return 0;
    if (count > RIGHTS_MAX)
        return -EINVAL;
    if (files_in_flight > process_hooks.caller_limit(RLIMIT_NOFILE)) {
        rights_collect_soon();
        return -ETOOMANYREFS;
    }

    struct rights *grown = heap_resize(*rights, sizeof *grown + count * sizeof grown->files[0]);
    if (!grown)
        return -ENOMEM;
    *rights = grown;
    for (grown->count = had; grown->count < count; grown->count++) {
        struct file *file = fd_lookup_any(caller->fds, (int)cursor_le(&fds, sizeof(int)));
        if (!file)
            return -EBADF;
        grown->files[grown->count] = take_off(file);
    }
    return 0;
}

void rights_receive(const struct rights *rights, struct message *message)
{
    int fds[RIGHTS_MAX];
    size_t count = 0;

    for (; count < MIN(rights->count, control_space(message) / sizeof(int)); count++) {
        fds[count] =
            fd_install(caller->fds, rights->files[count], (message->flags & MSG_CMSG_CLOEXEC) != 0);
        if (fds[count] < 0)
            break;
    }
    if (count)
        control_put(message, SOL_SOCKET, SCM_RIGHTS, fds, count * sizeof(int));
    if (count < rights->count)
        message->result_flags |= MSG_CTRUNC;
}

/* Closing a socket frees the rights in its queue, to any depth, so the outermost call does it all.
 */
void rights_free(struct rights *rights)
{
    static struct rights *to_free;
    static bool freeing;

    if (!rights)
        return;
    rights->next_to_free = to_free;
    to_free = rights;
    if (freeing)
        return;

    freeing = true;
    while ((rights = to_free)) {
        to_free = rights->next_to_free;
        for (size_t i = 0; i < rights->count; i++)
            land(rights->files[i]);
        heap_free(rights);
    }
    freeing = false;
}

typedef void visitor(struct unix_socket *held, struct list *reachable);

static void visit_queue(struct socket *holder, visitor *visit, struct list *reachable)
{
    list_for_each(packet, &holder->packets, struct packet, link)
        for (size_t i = 0; packet->rights && i < packet->rights->count; i++) {
            struct unix_socket *held = unix_from_file(packet->rights->files[i]);
            if (held)
                visit(held, reachable);
        }
}

/* A listener holds what its unaccepted connections hold. */
static void visit_held(struct unix_socket *holder, visitor *visit, struct list *reachable)
{
    visit_queue(&holder->socket, visit, reachable);
    list_for_each(connection, &holder->socket.backlog, struct socket, backlog_link)
        visit_queue(connection, visit, reachable);
}

static void discount(struct unix_socket *held, struct list *reachable)
{
    held->outside_refs--;
}

static void move_to(struct list *list, struct unix_socket *un)
{
    list_remove(&un->flight_link);
    list_append(list, &un->flight_link);
}

static void reach(struct unix_socket *held, struct list *reachable)
{
    if (!held->outside_refs) {
        held->outside_refs = 1;
        move_to(reachable, held);
    }
}

/* Leaves `outside_refs` at zero in just those sockets that no process can ever receive. */
static void mark_reachable(void)
{
    struct list reachable = {0};

    list_for_each(un, &sockets_in_flight, struct unix_socket, flight_link)
        un->outside_refs = un->socket.file.refs;
    list_for_each(un, &sockets_in_flight, struct unix_socket, flight_link)
        visit_held(un, discount, NULL);
    list_for_each(un, &sockets_in_flight, struct unix_socket, flight_link)
        if (un->outside_refs)
            move_to(&reachable, un);

    for (struct unix_socket *un; (un = list_first(&reachable, struct unix_socket, flight_link));) {
        move_to(&sockets_in_flight, un);
        visit_held(un, reach, &reachable);
    }
}

static void collect(struct timer *timer)
{
    struct list garbage = {0};
    nanos began = time_now();

    mark_reachable();
    list_for_each(un, &sockets_in_flight, struct unix_socket, flight_link)
        if (!un->outside_refs)
            move_to(&garbage, un);

    for (struct unix_socket *un; (un = list_first(&garbage, struct unix_socket, flight_link));) {
        AUTO_FILE struct file *pinned = file_get(&un->socket.file);
        move_to(&sockets_in_flight, un);
        packets_clear(socket_from_file(pinned));
        socket_backlog_clear(&un->socket);
    }
    last_pass_took = time_now() - began;
}

void rights_collect_soon(void)
{
    static struct timer timer = {.fire = collect};

    if (!list_empty(&sockets_in_flight) && !timer.armed)
        timer_arm(&timer, time_now() + MAX(COLLECT_DELAY, COLLECT_SHARE * last_pass_took));
}
