#include "warden/images/source.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "abi/stored/pack_seal.h"
#include "base/checksum.h"
#include "base/host/file_identity.h"
#include "base/host/helper.h"
#include "base/host/message.h"
#include "base/host/status.h"
#include "base/random.h"
#include "warden/images/store.h"

#define IMPORTER   "cordon-import"
#define OPEN_FLAGS (O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY)
/* A pack can be pruned between its import and its use. */
#define IMPORTS_MAX 8

struct source {
    const char *kind, *path, *choice;
    int fd;
    const char *link; /* in the store */
    bool known; /* by its identity. If not, the importer reads it, and the link is used once */
    nanos settles_at;
};

/* The link is named by all that shows the file to be one that was imported. */
static int name_link(struct source *source, int fd)
{
    struct file_identity file;
    uint64_t mount = 0;
    int span = file_identify(fd, &file);

    if (span == -EINVAL)
        return complain(span, "--%s %s is not an ordinary file", source->kind, source->path);
    if (span < 0)
        return complain_errno(span, "--%s %s", source->kind, source->path);
    source->known =
        span == IDENTITY_ALWAYS || (span == IDENTITY_WHILE_MOUNTED && mount_instance(fd, &mount));
    source->settles_at = source->known ? identity_settles_at(&file) : 0;
    source->link = word_printf(
        "%s-%lx-%lx-%lx-%lx-%lx-%lx-%lx-%lx", source->kind, source->known ? mount : random_u64(),
        file.file_system, file.device, file.inode, file.size, timespec_to_nanos(file.modified),
        timespec_to_nanos(file.changed), checksum_bytes(source->choice, strlen(source->choice)));
    return 0;
}

/* A layout stands or falls with its index, which names all else by digest. */
static int identify(struct source *source)
{
    struct stat st;

    if (fstat(source->fd, &st) || !S_ISDIR(st.st_mode) || strcmp(source->kind, "image") != 0)
        return name_link(source, source->fd);

    int index = openat(source->fd, "index.json", O_PATH | O_CLOEXEC);

    if (index < 0)
        return complain(-errno,
                        "--image %s is not an OCI layout (index.json: %s); --rootfs takes an "
                        "unpacked tree",
                        source->path, strerror(errno));

    int error = name_link(source, index);

    close(index);
    return error;
}

/* PATH, or for an image PATH:NAME, where the name may have colons too. */
static int open_source(struct source *source)
{
    const char *path = source->path;
    bool may_choose = strcmp(source->kind, "image") == 0;

    source->choice = "";
    source->fd = open(path, OPEN_FLAGS);
    for (const char *colon = path;
         source->fd < 0 && errno == ENOENT && may_choose && (colon = strchr(colon, ':'));) {
        source->fd = open(word_printf("%.*s", (int)(colon - path), path), OPEN_FLAGS);
        source->choice = ++colon;
    }
    if (source->fd < 0 && errno == ENOENT && may_choose)
        return complain(-ENOENT,
                        "--image %s: no such file; cordon pulls nothing, so save the image first "
                        "(docker save -o FILE NAME)",
                        path);
    if (source->fd < 0)
        return complain_errno(-errno, "--%s %s", source->kind, path);
    return identify(source);
}

/*
 * The locked directory, or -errno: -ENOENT if there is nothing to use, -EUCLEAN if it is damaged,
 * and -ENOKEY if it has no seal and needs one.
 */
static int find_pack(int store, const struct source *source, bool needs_seal, struct pack *pack)
{
    char id[PACK_ID_DIGITS + 1] = "";

    if (readlinkat(store, source->link, id, PACK_ID_DIGITS) < 0 || !store_is_id(id))
        return -ENOENT;
    if (!source->known)
        unlinkat(store, source->link, 0);

    int directory = store_lock(store, id, LOCK_SH);
    int error = directory < 0 ? directory : pack_map_checked(pack, directory);

    if (error == -ENOKEY && !needs_seal)
        return directory;
    if (error && directory >= 0)
        close(directory);
    return error ?: directory;
}

/* Until its timestamps have ticked, a file could change again and keep its identity. */
static void let_settle(const struct source *source)
{
    struct timespec rest = nanos_to_timespec(MAX(source->settles_at - time_real(), 0));

    nanosleep(&rest, NULL);
}

static _Noreturn void become_importer(const struct source *source, int store,
                                      const struct options *options, bool checks)
{
    const char *arguments[IMPORT_ARG_COUNT + 1] = {
        IMPORTER,
        [IMPORT_ARG_KIND] = source->kind,
        [IMPORT_ARG_PATH] = source->path,
        [IMPORT_ARG_CHOICE] = source->choice,
        [IMPORT_ARG_LINK] = source->link,
        [IMPORT_ARG_LIMIT] = word_printf("%lu", options->max_import ?: IMPORT_BYTES_DEFAULT),
        [IMPORT_ARG_QUIET] = options->quiet ? "quiet" : "",
        [IMPORT_ARG_CHECK] = checks ? "check" : "",
    };
    sigset_t none;
    int importer = helper_open(IMPORTER);

    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    /* On SIGTERM it takes back what it has written. */
    if (importer >= 0 && prctl(PR_SET_PDEATHSIG, SIGTERM) == 0 &&
        dup2(source->fd, STDIN_FILENO) >= 0 && dup2(store, STDOUT_FILENO) >= 0 &&
        close_range(STDERR_FILENO + 1, ~0U, CLOSE_RANGE_CLOEXEC) == 0)
        fexecve(importer, (char **)arguments, (char *[]){NULL});
    _exit(complain_errno(importer < 0 ? importer : -errno, "cannot start " IMPORTER) != 0);
}

static int import(const struct source *source, int store, const struct options *options,
                  bool checks)
{
    int status;

    let_settle(source);
    /* The caller may have left it ignored. */
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = SIG_DFL, .sa_flags = SA_NOCLDSTOP}, NULL);

    pid_t child = fork();

    if (child == 0)
        become_importer(source, store, options, checks);
    if (child < 0 || waitpid(child, &status, 0) < 0)
        return complain_errno(-errno, "cannot run " IMPORTER);
    if (WIFSIGNALED(status))
        return complain(-EINTR, "--%s %s: the import was ended (%s)", source->kind, source->path,
                        strsignal(WTERMSIG(status)));
    return status ? -EINVAL : 0;
}

int source_open_pack(const char *kind, const char *path, const struct options *options,
                     struct pack *pack)
{
    struct source source = {.kind = kind, .path = path};
    int error = open_source(&source);
    int store = error ?: store_open();

    if (store < 0)
        return store;

    int held = find_pack(store, &source, true, pack);

    for (int i = 0; (held == -ENOENT || held == -EUCLEAN || held == -ENOKEY) && i < IMPORTS_MAX;
         i++) {
        if ((error = import(&source, store, options, false)))
            return error;
        held = find_pack(store, &source, false, pack);
    }
    close(source.fd);
    close(store);
    if (held == -EUCLEAN)
        return complain(held, "--%s %s: its copy in the cache is damaged; run cordon images prune",
                        kind, path);

    int directory = held < 0 ? held : openat(held, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    if (directory < 0)
        return complain_errno(held < 0 ? held : -errno, "--%s %s: cannot use the cache", kind,
                              path);
    futimens(held, NULL); /* when it was last used */
    return directory;
}

int source_mend_pack(const char *kind, const char *path, const struct options *options)
{
    struct source source = {.kind = kind, .path = path};
    int store = open_source(&source) ?: store_open();
    int error = store < 0 ? store : import(&source, store, options, true);

    if (!error && !source.known)
        unlinkat(store, source.link, 0);
    if (source.fd >= 0)
        close(source.fd);
    if (store >= 0)
        close(store);
    return error;
}
