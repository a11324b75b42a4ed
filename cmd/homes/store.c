#include "cmd/homes/store.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "abi/stored/pack_store.h"
#include "base/host/cache.h"
#include "base/host/message.h"

#define HOME_VERSION "1"
#define ALPHANUMERIC "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"
/* A home can be removed between its making and its locking. */
#define TRIES_MAX 8

const char *homes_directory(void)
{
    const char *data = getenv("XDG_DATA_HOME"), *home = getenv("HOME");

    if (data && *data == '/')
        return word_printf("%s/cordon/homes", data);
    if (home && *home == '/')
        return word_printf("%s/.local/share/cordon/homes", home);
    complain(0, "no place to keep homes: set XDG_DATA_HOME to a directory of your own");
    return NULL;
}

bool home_name_is_valid(const char *name)
{
    if (strspn(name, ALPHANUMERIC) && !name[strspn(name, ALPHANUMERIC "._-")] &&
        strlen(name) <= HOME_NAME_MAX)
        return true;
    return complain(false,
                    "'%s' cannot name a home: use a letter or a digit, and then up to %d of those, "
                    "dots, dashes and underscores",
                    name, HOME_NAME_MAX - 1);
}

static int make_homes(const char *path)
{
    for (const char *end = access(path, F_OK) ? path : ""; *end;) {
        end = strchrnul(end + 1, '/');
        make_own_directory(word_printf("%.*s", (int)(end - path), path));
    }

    struct stat st;

    if (stat(path, &st))
        return complain(-errno, "cannot keep homes in %s (%s); XDG_DATA_HOME chooses the place",
                        path, strerror(errno));
    if (st.st_uid != geteuid() || (st.st_mode & (S_IWGRP | S_IWOTH)))
        return complain(-EPERM, "cannot keep homes in %s, which is not yours alone", path);
    return 0;
}

static int make_and_lock(const char *path)
{
    int locked = -ENOENT;

    for (int i = 0; locked == -ENOENT && i < TRIES_MAX; i++) {
        if (mkdir(path, S_IRWXU) && errno != EEXIST)
            return -errno;
        locked = store_lock(AT_FDCWD, path, LOCK_SH);
    }
    return locked;
}

/* Each step is one that another run may be taking too, or that a killed one has left out. */
static int furnish(int directory)
{
    char version[sizeof HOME_VERSION + 1] = "";

    if ((symlinkat(HOME_VERSION, directory, "version") && errno != EEXIST) ||
        readlinkat(directory, "version", version, sizeof version - 1) < 0)
        return -errno;
    if (strcmp(version, HOME_VERSION) != 0)
        return -EPROTO;
    if ((mkdirat(directory, "files", S_IRWXU) && errno != EEXIST) ||
        (mknodat(directory, "turn", S_IFREG | S_IRUSR | S_IWUSR, 0) && errno != EEXIST))
        return -errno;
    /* The last guest may have given its home any mode. */
    if (fchmod(directory, S_IRWXU) || fchmodat(directory, "files", S_IRWXU, 0))
        return -errno;
    return futimens(directory, NULL) ? -errno : 0;
}

int home_open(const char *name, struct home *home)
{
    const char *homes = home_name_is_valid(name) ? homes_directory() : NULL;

    if (!homes || make_homes(homes))
        return -EINVAL;

    const char *path = word_printf("%s/%s" HOME_ENDING, homes, name);
    int directory = make_and_lock(path); /* never closed, for the lock's sake */
    int error = directory < 0 ? directory : furnish(directory);

    if (error == -EPROTO)
        return complain(error, "--home %s was made by a later release of cordon", name);
    if (error)
        return complain_errno(error, "--home %s: %s", name, path);
    home->files = word_printf("%s/files", path);
    home->turn = word_printf("%s/turn", path);
    return 0;
}
