#include "cmd/address.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include "base/host/descriptor.h"
#include "base/host/message.h"
#include "cmd/output.h"
#include "warden/live/connection.h"

#define NAME_LENGTH_MAX 64

/* Reached through the directory's descriptor, so that a long path fits, and is walked only once. */
struct place {
    int directory;
    struct sockaddr_un address;
};

const char *address_directory(void)
{
    static char path[PATH_MAX];
    const char *chosen = getenv("CORDON_RUNTIME_DIR"), *runtime = getenv("XDG_RUNTIME_DIR");

    if (chosen && *chosen)
        return chosen;
    if (runtime && *runtime)
        snprintf(path, sizeof path, "%s/cordon", runtime);
    else
        snprintf(path, sizeof path, "/tmp/cordon-%u", geteuid());
    return path;
}

int address_open_directory(bool create)
{
    const char *path = address_directory();
    struct stat st;

    if (create && mkdir(path, S_IRWXU) && errno != EEXIST)
        return -errno;
    int fd = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0)
        return -errno;
    if (fstat(fd, &st) == 0 && st.st_uid == geteuid() && !(st.st_mode & (S_IWGRP | S_IWOTH)))
        return fd;
    close(fd);
    return -EPERM;
}

bool address_name_valid(const char *name)
{
    size_t len = 0;

    while (isalnum((unsigned char)name[len]) || (len && name[len] && strchr("_.-", name[len])))
        len++;
    return len && len <= NAME_LENGTH_MAX && !name[len];
}

static int place_open(struct place *place, const char *sandbox, bool create)
{
    const char *slash = strrchr(sandbox, '/'), *name = slash ? slash + 1 : sandbox;

    if (!slash)
        place->directory = address_open_directory(create);
    else if (create)
        place->directory = output_open_parent(sandbox, O_RDONLY);
    else
        place->directory =
            open_formatted(O_RDONLY | O_DIRECTORY, "%.*s", (int)(name - sandbox), sandbox);
    if (place->directory < 0)
        return place->directory;

    place->address.sun_family = AF_UNIX;
    size_t len = (size_t)snprintf(place->address.sun_path, sizeof place->address.sun_path,
                                  "/proc/self/fd/%d/%s", place->directory, name);
    return len < sizeof place->address.sun_path ? 0 : -ENAMETOOLONG;
}

static void place_close(struct place *place)
{
    fd_close_at(&place->directory);
}

static int place_connect(const struct place *place, int flags)
{
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | flags, 0);
    if (fd < 0)
        return -errno;

    int error = connect(fd, &place->address, sizeof place->address) ? -errno
                : peer_is_owner(fd)                                 ? 0
                                                                    : -EPERM;
    if (error)
        close(fd);
    return error ?: fd;
}

int address_connect(const char *sandbox)
{
    CLEANUP(place_close) struct place place = {0};
    int fd = place_open(&place, sandbox, false) ?: place_connect(&place, 0);

    return fd == -ENOENT ? -ECONNREFUSED : fd;
}

/* The directory's lock must be held: a socket refuses between its bind and its listen, too. */
static void remove_if_stale(const struct place *place)
{
    struct stat st;

    if (lstat(place->address.sun_path, &st) || !S_ISSOCK(st.st_mode))
        return;
    AUTO_CLOSE int fd = place_connect(place, SOCK_NONBLOCK);
    if (fd == -ECONNREFUSED)
        unlink(place->address.sun_path);
}

void address_sweep(const char *sandbox)
{
    CLEANUP(place_close) struct place place = {0};

    if (!place_open(&place, sandbox, false) && !flock(place.directory, LOCK_EX))
        remove_if_stale(&place);
}

static int listen_at(const char *sandbox, const char **path)
{
    struct place place = {0};
    int error = place_open(&place, sandbox, true);
    int fd = error ? -1 : socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);

    /* bind gives the file the socket's own mode. */
    if (!error && (fd < 0 || fchmod(fd, S_IRUSR | S_IWUSR) || flock(place.directory, LOCK_EX)))
        error = -errno;
    if (!error) {
        remove_if_stale(&place);
        if (bind(fd, &place.address, sizeof place.address) || listen(fd, SOMAXCONN))
            error = -errno;
        flock(place.directory, LOCK_UN);
    }
    if (error) {
        close(fd);
        place_close(&place);
        return error;
    }
    *path = word_printf("%s", place.address.sun_path);
    return fd;
}

int address_listen(struct plan *plan)
{
    const struct options *options = plan->options;
    int listener = listen_at(options->socket ?: options->name, &plan->socket_path);

    if (listener == -EADDRINUSE)
        return complain(listener, "there is already a sandbox %s; stop it, or choose another name",
                        options->socket ?: options->name);
    if (listener == -EPERM && !options->socket)
        return complain(listener, "%s is not yours alone; set CORDON_RUNTIME_DIR to one that is",
                        address_directory());
    if (listener < 0)
        return complain_errno(listener, "cannot listen at %s",
                              options->socket ?: address_directory());
    plan->listener = listener;
    return 0;
}
