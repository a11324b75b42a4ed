/* cordon-import: makes a pack of an image or a layer. See protocol.h, and abi/helpers/import.h. */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "abi/helpers/import.h"
#include "abi/stored/pack_seal.h"
#include "abi/stored/pack_store.h"
#include "base/host/file_identity.h"
#include "base/host/message.h"
#include "base/host/status.h"
#include "base/random.h"
#include "helpers/archive/blob.h"
#include "helpers/confine/confine.h"
#include "helpers/import/protocol.h"

#define STORE        STDOUT_FILENO
#define RETRY_MICROS 1000

static const int ending_signals[] = {SIGINT, SIGTERM, SIGHUP};
static volatile pid_t parser;

/* What the pack's id is the hash of: the archive, or a layout's index. */
static int contents = STDIN_FILENO;
static struct file_identity identity;
static int span; /* of that */
static struct digest pack_id;

static int hash_contents(const struct import *import, struct digest *out)
{
    const char *preamble = word_printf("%s %d %s", import->kind, import->is_layout, import->choice);
    struct sha256_ctx hash;

    sha256_init(&hash);
    sha256_update(&hash, strlen(preamble) + 1, (const uint8_t *)preamble);

    int error = digest_add_file(&hash, contents, 0, identity.size);

    *out = digest_finish(&hash);
    return error;
}

/* The id is made here, so that no archive can choose to pass for another. */
static int find_id(const struct import *import)
{
    if (import->is_layout)
        contents = keeper_open(import->source, "index.json");
    span = contents < 0 ? contents : file_identify(contents, &identity);
    if (span >= 0 && identity.size > import->limit)
        return complain(-EFBIG, "--%s %s is larger than %s (--max-import)", import->kind,
                        import->path, show_size(import->limit));

    int error = MIN(span, 0) ?: hash_contents(import, &pack_id);

    return error ? complain_errno(error, "--%s %s", import->kind, import->path) : 0;
}

/* A pack that is whole, under a shared lock; or one to fill, under the exclusive. Or -errno. */
static int claim(const char *id)
{
    for (;; usleep(RETRY_MICROS)) {
        if (mkdirat(STORE, id, S_IRWXU) && errno != EEXIST)
            return -errno;

        /* Waiting for the exclusive lock could mean waiting for a sandbox to end. */
        int pack = store_lock(STORE, id, LOCK_SH);

        if (pack >= 0 && store_is_whole(pack))
            return pack;
        if (pack >= 0) {
            close(pack);
            pack = store_lock(STORE, id, LOCK_EX | LOCK_NB);
        }
        if (pack != -ENOENT && pack != -EWOULDBLOCK)
            return pack;
    }
}

static void end_early(int signal)
{
    if (parser > 0)
        kill(parser, SIGKILL);
}

static _Noreturn void become_parser(const struct import *import, int channel)
{
    /* The channel takes the store's place, and the parser keeps nothing but it and the source. */
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) || setsid() < 0 || dup2(channel, STDOUT_FILENO) < 0 ||
        close_range(STDERR_FILENO, ~0U, 0) || confine_to_descriptors(import->limit))
        _exit(STATUS_FAILED);
    parser_run(import);
}

static int run_parser(const struct import *import, int pack)
{
    const struct grant grants[] = {{STORE, true}, {import->is_layout ? import->source : -1, false}};
    int pair[2], error = confine_paths(grants, ARRAY_SIZE(grants));

    if (error)
        return complain_errno(error, "cannot confine the import");
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) || (parser = fork()) < 0)
        return complain_errno(-errno, "cannot start the import");
    if (parser == 0)
        become_parser(import, pair[1]);
    close(pair[1]);
    for (size_t i = 0; i < ARRAY_SIZE(ending_signals); i++)
        if (signal(ending_signals[i], end_early) == SIG_IGN && ending_signals[i] != SIGTERM)
            signal(ending_signals[i], SIG_IGN);

    pid_t pid = parser;

    error = confine_to_contents(pid);
    error = error ? complain_errno(error, "cannot confine the import")
                  : keeper_serve(import, pair[0], pack);
    parser = 0;
    kill(pid, SIGKILL);
    waitpid(pid, NULL, 0);
    return error;
}

/* Where the times prove nothing, what has been parsed is hashed once more. */
static int check_unchanged(const struct import *import, bool parsed)
{
    struct digest now = pack_id;
    bool unread = parsed && span == IDENTITY_NEVER && hash_contents(import, &now);

    return unread || strcmp(now.hex, pack_id.hex) != 0 || !file_is_unchanged(contents, &identity)
               ? complain(-ESTALE, "%s changed while it was imported", import->path)
               : 0;
}

/* Makes the pack in `made`. If `home` is another directory, its files end up there. */
static int fill(const struct import *import, int made, int home)
{
    int error = store_empty(made);

    if (error)
        return complain_errno(error, "cannot clear the cache");
    if ((error = run_parser(import, made) ?: check_unchanged(import, true)))
        return error;
    error = seal_pack(made, home);
    return error ? complain_errno(error, "cannot write to the cache") : 0;
}

/* Sandboxes may be using the pack, so it is made again elsewhere. Menders take turns. */
static int mend(const struct import *import, int pack, bool thoroughly)
{
    const char *spare_id = word_printf("%0*lx", PACK_ID_DIGITS, random_u64());
    bool has_seal = faccessat(pack, PACK_SEAL, F_OK, 0) == 0;

    if (!thoroughly && seal_holds(pack, false))
        return 0;
    flock(STORE, LOCK_EX);
    if (seal_holds(pack, thoroughly))
        return 0;
    notice("--%s %s: its copy in the cache %s", import->kind, import->path,
           has_seal ? "is damaged" : "has no checksums yet");

    int spare = claim(spare_id);
    int error =
        spare < 0 ? complain_errno(spare, "cannot write to the cache") : fill(import, spare, pack);

    if (spare >= 0)
        store_remove(STORE, spare_id, spare);
    /* A pack of release 0.1 can still be used as it is. */
    return has_seal || thoroughly || error == -ESTALE ? error : 0;
}

/* A link that leads elsewhere is damaged. */
static int make_link(const char *name)
{
    char target[PACK_ID_DIGITS + 2] = "";

    if (!*name)
        return 0;
    if (readlinkat(STORE, name, target, sizeof target - 1) < 0 ? errno != ENOENT
                                                               : strcmp(target, pack_id.hex) != 0)
        unlinkat(STORE, name, 0);
    return symlinkat(pack_id.hex, STORE, name) && errno != EEXIST
               ? complain_errno(-errno, "cannot write to the cache")
               : 0;
}

int main(int argc, char **argv)
{
    struct stat source;

    if (argc != IMPORT_ARG_COUNT || fstat(STDIN_FILENO, &source))
        return complain(STATUS_FAILED, "cordon-import is for cordon to run; see --image");

    struct import import = {
        .kind = argv[IMPORT_ARG_KIND],
        .is_layout = S_ISDIR(source.st_mode),
        .quiet = *argv[IMPORT_ARG_QUIET],
        .path = argv[IMPORT_ARG_PATH],
        .choice = argv[IMPORT_ARG_CHOICE],
        .limit = strtoull(argv[IMPORT_ARG_LIMIT], NULL, 10),
        .source = STDIN_FILENO,
    };

    messaging.quiet = import.quiet;
    umask(0);
    signal(SIGXFSZ, SIG_IGN);
    signal(SIGPIPE, SIG_IGN);
    store_sweep(STORE);
    if (find_id(&import))
        return STATUS_FAILED;

    int pack = claim(pack_id.hex);

    if (pack < 0)
        return complain(STATUS_FAILED, "cannot write to the cache: %s", strerror(-pack));
    if (store_is_whole(pack)) {
        if (mend(&import, pack, *argv[IMPORT_ARG_CHECK]))
            return STATUS_FAILED;
    } else if (fill(&import, pack, pack)) {
        store_remove(STORE, pack_id.hex, pack);
        return STATUS_FAILED;
    }
    return check_unchanged(&import, false) || make_link(argv[IMPORT_ARG_LINK]) ? STATUS_FAILED : 0;
}
