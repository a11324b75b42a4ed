#include "warden/images/source.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>
#include <xxhash.h>

#include "warden/helper.h"
#include "warden/images/store.h"
#include "warden/message.h"
#include "warden/outcome.h"
#include "warden/rewrite_cache.h"

#define IMPORTER   "cordon-import"
#define OPEN_FLAGS (O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY)
/* A pack can be pruned between its import and its use. */
#define IMPORTS_MAX 8

struct source {
    const char *kind, *path, *choice;
    int fd;
    struct file_identity identity;
};

/* A layout stands or falls with its index, which names all else by digest. */
static int identify(const struct source *source, struct file_identity *out)
{
    struct stat st;

    if (fstat(source->fd, &st))
        return complain_errno(-errno, "--%s %s", source->kind, source->path);
    if (S_ISDIR(st.st_mode) && strcmp(source->kind, "image") == 0 &&
        fstatat(source->fd, "index.json", &st, 0))
        return complain(-errno,
                        "--image %s is not an OCI layout (index.json: %s); --rootfs takes an "
                        "unpacked tree",
                        source->path, strerror(errno));
    if (!S_ISREG(st.st_mode))
        return complain(-EINVAL, "--%s %s is not an ordinary file", source->kind, source->path);
    *out = file_identity_of(&st);
    return 0;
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
    return identify(source, &source->identity);
}

static const char *link_name(const struct source *source)
{
    const struct file_identity *file = &source->identity;

    return word_printf("%s-%lx-%lx-%lx-%lx-%lx-%lx", source->kind, file->device, file->inode,
                       file->size, timespec_to_nanos(file->modified),
                       timespec_to_nanos(file->changed),
                       XXH64(source->choice, strlen(source->choice), 0));
}

/* The locked directory, -ENOENT if there is nothing to use, or another -errno. */
static int find_pack(int store, const char *link, struct pack *pack)
{
    char id[PACK_ID_DIGITS + 1] = "";

    if (readlinkat(store, link, id, PACK_ID_DIGITS) < 0)
        return -errno;

    int directory = store_lock(store, id, LOCK_SH);
    int error = directory < 0 ? directory : pack_map(pack, directory);

    if (error && directory >= 0)
        close(directory);
    return error ?: directory;
}

/* Until its timestamps have ticked, a file could change again and keep its identity. */
static void let_settle(const struct source *source)
{
    struct timespec changed = source->identity.changed;
    nanos tick = changed.tv_nsec ? 20 * MILLISECOND : 2 * SECOND;
    nanos age = time_real() - timespec_to_nanos(changed);

    if (age < tick) {
        struct timespec rest = nanos_to_timespec(MIN(tick - age, tick));
        nanosleep(&rest, NULL);
    }
}

static _Noreturn void become_importer(const struct source *source, int store,
                                      const struct options *options)
{
    const char *arguments[IMPORT_ARG_COUNT + 1] = {
        IMPORTER,
        [IMPORT_ARG_KIND] = source->kind,
        [IMPORT_ARG_PATH] = source->path,
        [IMPORT_ARG_CHOICE] = source->choice,
        [IMPORT_ARG_LINK] = link_name(source),
        [IMPORT_ARG_LIMIT] = word_printf("%lu", options->max_import ?: IMPORT_BYTES_DEFAULT),
        [IMPORT_ARG_QUIET] = options->quiet ? "quiet" : "",
    };
    int importer = helper_open(IMPORTER);

    /* On SIGTERM it takes back what it has written. */
    if (importer >= 0 && prctl(PR_SET_PDEATHSIG, SIGTERM) == 0 &&
        dup2(source->fd, STDIN_FILENO) >= 0 && dup2(store, STDOUT_FILENO) >= 0 &&
        close_range(STDERR_FILENO + 1, ~0U, CLOSE_RANGE_CLOEXEC) == 0)
        fexecve(importer, (char **)arguments, (char *[]){NULL});
    _exit(complain_errno(importer < 0 ? importer : -errno, "cannot start " IMPORTER) != 0);
}

static int import(const struct source *source, int store, const struct options *options)
{
    int status;

    let_settle(source);
    signal(SIGCHLD, SIG_DFL); /* the caller may have left it ignored */

    pid_t child = fork();

    if (child == 0)
        become_importer(source, store, options);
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

    const char *link = link_name(&source);
    int held = find_pack(store, link, pack);

    for (int i = 0; held == -ENOENT && i < IMPORTS_MAX; i++) {
        if ((error = import(&source, store, options)))
            return error;
        held = find_pack(store, link, pack);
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
