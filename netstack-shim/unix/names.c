#include "netstack-shim/unix/unix.h"

#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#include "base/random.h"
#include "vfs/core/path.h"

#define PATH_OFFSET     offsetof(struct sockaddr_un, sun_path)
#define AUTOBIND_DIGITS 5
#define AUTOBIND_NAMES  (1u << (4 * AUTOBIND_DIGITS))

static struct hash_table abstract_names;

static bool is_valid(const struct address *address)
{
    return address->len > PATH_OFFSET && address->len <= sizeof address->un &&
           address->family == AF_UNIX;
}

/* Empty for an abstract name. The zeroes past the address end a path that fills sun_path. */
static const char *path_of(const struct address *address)
{
    return (const char *)&address->storage + PATH_OFFSET;
}

/* Each type of socket has abstract names of its own. */
static uint64_t name_hash(const struct address *address, int type)
{
    return hash_bytes(&address->un, address->len, type);
}

static struct socket *find_abstract(const struct address *address, int type)
{
    hash_for_each_match(un, &abstract_names, name_hash(address, type), struct unix_socket, by_name)
        if (un->socket.type == type && un->name.len == address->len &&
            memcmp(&un->name.un, &address->un, address->len) == 0)
            return &un->socket;
    return NULL;
}

static int bind_abstract(struct unix_socket *un, const struct address *address)
{
    if (un->name.len)
        return -EINVAL;
    if (find_abstract(address, un->socket.type))
        return -EADDRINUSE;
    un->name = *address;
    un->owns_abstract_name = true;
    hash_insert(&abstract_names, &un->by_name, name_hash(address, un->socket.type));
    return 0;
}

static int autobind(struct unix_socket *un)
{
    struct address address = {.len = PATH_OFFSET + 1 + AUTOBIND_DIGITS, .un = {AF_UNIX}};
    unsigned first = random_u64();

    for (unsigned i = 0; i < AUTOBIND_NAMES && !un->name.len; i++) {
        snprintf(address.un.sun_path + 1, AUTOBIND_DIGITS + 1, "%05x",
                 (first + i) % AUTOBIND_NAMES);
        bind_abstract(un, &address);
    }
    return un->name.len ? 0 : -ENOSPC;
}

static int bind_path(struct unix_socket *un, const char *path)
{
    if (un->name.len) {
        AUTO_PATH struct path taken = {0};
        return path_lookup(FROM_CWD, path, PATH_NOFOLLOW, &taken) ? -EINVAL : -EADDRINUSE;
    }
    mode_t permissions = file_inode(&un->socket.file)->mode & ALLPERMS;
    int error = path_mknod(FROM_CWD, path, S_IFSOCK | permissions, 0, &un->node);
    if (error)
        return error == -EEXIST ? -EADDRINUSE : error;

    path_inode(un->node)->endpoint = &un->socket;
    un->name = (struct address){.len = PATH_OFFSET + strlen(path) + 1, .un = {AF_UNIX}};
    memcpy(un->name.un.sun_path, path, strlen(path));
    return 0;
}

int unix_bind(struct socket *socket, const struct address *address)
{
    if (address->len == PATH_OFFSET && address->family == AF_UNIX)
        return autobind(unix_of(socket));
    if (!is_valid(address))
        return -EINVAL;
    if (*path_of(address))
        return bind_path(unix_of(socket), path_of(address));
    return bind_abstract(unix_of(socket), address);
}

int unix_name_for_creds(struct socket *socket)
{
    return option(socket, SO_PASSCRED) ? autobind(unix_of(socket)) : 0;
}

void unix_unbind(struct socket *socket)
{
    struct unix_socket *un = unix_of(socket);

    if (un->owns_abstract_name)
        hash_remove(&abstract_names, &un->by_name);
    if (un->node.dentry)
        path_inode(un->node)->endpoint = NULL;
    path_put(&un->node);
}

int unix_find(const struct address *address, int type, struct socket **out)
{
    if (!is_valid(address))
        return -EINVAL;
    if (!*path_of(address)) {
        *out = find_abstract(address, type);
        return *out ? 0 : -ECONNREFUSED;
    }

    AUTO_PATH struct path node = {0};
    int error = path_lookup(FROM_CWD, path_of(address), 0, &node);
    if (error)
        return error;
    struct inode *inode = path_inode(node);
    if (inode_permission(inode, W_OK) == -EACCES)
        return -EACCES;
    if (!S_ISSOCK(inode->mode) || !inode->endpoint)
        return -ECONNREFUSED;
    *out = inode->endpoint;
    return (*out)->type == type ? 0 : -EPROTOTYPE;
}
