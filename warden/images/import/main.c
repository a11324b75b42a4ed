/* cordon-import: makes a pack of an image or a layer. See protocol.h, and source.h for its use. */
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

#include "helpers/confine.h"
#include "warden/images/import/digest.h"
#include "warden/images/import/protocol.h"
#include "warden/images/source.h"
#include "warden/images/store.h"
#include "warden/message.h"
#include "warden/outcome.h"
#include "warden/rewrite_cache.h"

#define STORE        STDOUT_FILENO
#define RETRY_MICROS 1000

static const int ending_signals[] = {SIGINT, SIGTERM, SIGHUP};
static volatile pid_t parser;

/* What the pack's id is the hash of: the archive, or a layout's index. */
static int contents = STDIN_FILENO;
static struct file_identity identity;

static int identify(struct file_identity *out)
{
    struct stat st;

    if (fstat(contents, &st))
        return -errno;
    *out = file_identity_of(&st);
    return 0;
}

/* The id is made here, so that no archive can choose to pass for another. */
static int find_id(const struct import *import, const char *kind, struct digest *id)
{
    const char *preamble = word_printf("%s %d %s", kind, import->is_layout, import->choice);
    struct sha256_ctx hash;

    if (import->is_layout)
        contents = keeper_open(import->source, "index.json");

    int error = contents < 0 ? contents : identify(&identity);

    if (!error && identity.size > import->limit)
        return complain(-EFBIG, "--%s %s is larger than %s (--max-import)", kind, import->path,
                        show_size(import->limit));
    sha256_init(&hash);
    sha256_update(&hash, strlen(preamble) + 1, (const uint8_t *)preamble);
    error = error ?: digest_add_file(&hash, contents, 0, identity.size);
    *id = digest_finish(&hash);
    return error ? complain_errno(error, "--%s %s", kind, import->path) : 0;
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
    parser_run(import, STDOUT_FILENO);
}

static int run_parser(const struct import *import, int pack, bool quiet)
{
    int pair[2];

    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) || (parser = fork()) < 0)
        return complain_errno(-errno, "cannot start the import");
    if (parser == 0)
        become_parser(import, pair[1]);
    close(pair[1]);
    for (size_t i = 0; i < ARRAY_SIZE(ending_signals); i++)
        if (signal(ending_signals[i], end_early) == SIG_IGN && ending_signals[i] != SIGTERM)
            signal(ending_signals[i], SIG_IGN);

    int error = keeper_serve(import, pair[0], pack, quiet);
    pid_t pid = parser;

    parser = 0;
    kill(pid, SIGKILL);
    waitpid(pid, NULL, 0);
    return error;
}

static int check_unchanged(const struct import *import)
{
    struct file_identity now;

    return identify(&now) || memcmp(&now, &identity, sizeof now) != 0
               ? complain(-ESTALE, "%s changed while it was imported", import->path)
               : 0;
}

static int fill(const struct import *import, int pack, bool quiet)
{
    int error = store_empty(pack);

    if (error)
        return complain_errno(error, "cannot clear the cache");
    if ((error = run_parser(import, pack, quiet) ?: check_unchanged(import)))
        return error;
    if (renameat(pack, pack_file_name(INDEX_FILE).text, pack, PACK_INDEX))
        return complain_errno(-errno, "cannot write to the cache");
    return 0;
}

int main(int argc, char **argv)
{
    struct stat source;
    struct digest id;

    if (argc != IMPORT_ARG_COUNT || fstat(STDIN_FILENO, &source))
        return complain(STATUS_FAILED, "cordon-import is for cordon to run; see --image");

    bool quiet = *argv[IMPORT_ARG_QUIET];
    struct import import = {
        .is_image = strcmp(argv[IMPORT_ARG_KIND], "image") == 0,
        .is_layout = S_ISDIR(source.st_mode),
        .path = argv[IMPORT_ARG_PATH],
        .choice = argv[IMPORT_ARG_CHOICE],
        .limit = strtoull(argv[IMPORT_ARG_LIMIT], NULL, 10),
        .source = STDIN_FILENO,
    };

    if (quiet)
        notices_silence();
    umask(0);
    signal(SIGXFSZ, SIG_IGN);
    signal(SIGPIPE, SIG_IGN);
    store_sweep(STORE);
    if (find_id(&import, argv[IMPORT_ARG_KIND], &id))
        return STATUS_FAILED;

    int pack = claim(id.hex);

    if (pack < 0) {
        complain_errno(pack, "cannot write to the cache");
        return STATUS_FAILED;
    }
    if (!store_is_whole(pack) && fill(&import, pack, quiet)) {
        store_remove(STORE, id.hex, pack);
        return STATUS_FAILED;
    }
    if (check_unchanged(&import) ||
        (symlinkat(id.hex, STORE, argv[IMPORT_ARG_LINK]) && errno != EEXIST &&
         complain_errno(-errno, "cannot write to the cache")))
        return STATUS_FAILED;
    return 0;
}
