/*
 * The sentry finds secrets that no name gives away, and says which. It is believed, since all that
 * comes of it is that a change is not written, and the sentry need not have sent that change.
 */
#include "warden/changes/hidden.h"

#include <errno.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <xxhash.h>

#include "abi/secrets/contents.h"
#include "abi/secrets/git_tokens.h"
#include "abi/warden/hidden.h"
#include "base/host/helper.h"
#include "warden/changes/changes.h"
#include "warden/plan/plan.h"

#define REPORTS_MAX 1000000

static void *reported; /* a tree of the hashes of paths */
static size_t report_count;

static int compare_hashes(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(uint64_t));
}

void serve_hidden(struct request *request)
{
    uint64_t *hash = report_count < REPORTS_MAX ? malloc(sizeof *hash) : NULL;

    if (!hash)
        return;
    *hash = XXH3_64bits(request->payload, request->len);

    uint64_t **kept = tsearch(hash, &reported, compare_hashes);

    if (kept && *kept == hash)
        report_count++;
    else
        free(hash);
}

/* Returns the length of the share's own part. */
static size_t whole_path(const struct site *site, const char *path, char whole[2 * PATH_MAX])
{
    const char *top = site->path[1] ? site->path : "";

    (void)snprintf(whole, 2 * PATH_MAX, "%s%s%s", top, *path ? "/" : "", path);
    return strlen(top);
}

bool hidden_was_reported(const struct site *site, const char *path)
{
    char whole[2 * PATH_MAX];

    if (!report_count)
        return false;

    struct shared_path part = {.text = whole, .len = whole_path(site, path, whole)};

    do {
        if (tfind(&(uint64_t){XXH3_64bits(whole, part.len)}, &reported, compare_hashes))
            return true;
    } while (shared_path_descend(&part));
    return false;
}

bool hidden_by_contents(struct site *site, const char *path, enum secrecy by_name)
{
    AUTO_CLOSE int fd =
        by_name == SECRECY_PUBLIC || by_name == SECRECY_SHOWN ? -ENOENT : site_read(site, path);
    char head[SECRET_HEAD_BYTES];
    ssize_t len = fd < 0 ? -1 : pread(fd, head, sizeof head, 0);
    struct stat st;

    if (len <= 0 || fstat(fd, &st))
        return false;

    size_t wanted = contents_wanted(by_name, head, len, st.st_size);
    char *bytes = malloc(wanted);
    enum finding found = bytes && (len = pread(fd, bytes, wanted, 0)) >= 0
                             ? contents_judge(by_name, bytes, len, st.st_size)
                             : FOUND_SECRET;
    bool hidden =
        found == FOUND_SECRET || (found == FOUND_GIT_CONFIG && git_tokens_remove(bytes, len, true));

    free(bytes);
    return hidden;
}

/* How much of `path` is the directory of the working tree that it is in, with a slash; or -1. */
static long working_tree_len(struct site *site, const char *path)
{
    char git[PATH_MAX + sizeof ".git"];
    struct stat st;

    for (long len = (long)strlen(path); len >= 0; len--) {
        if (len && path[len - 1] != '/')
            continue;
        (void)snprintf(git, sizeof git, "%.*s.git", (int)len, path);
        if (site_stat(site, git, &st) == 0)
            return len;
    }
    return -1;
}

bool hidden_is_committed(struct site *site, const char *path)
{
    long tree_len = working_tree_len(site, path);
    struct helper helper = {
        .args = (const char *[]){"cordon-git", "committed", site->path, site->git_directory, NULL}};
    struct committed_answer answer;
    struct committed_message question;

    if (tree_len < 0 || strncmp(path + tree_len, ".git/", strlen(".git/")) == 0)
        return false;

    size_t top_len = whole_path(site, path, question.strings);
    size_t size = committed_question_finish(&question, top_len + tree_len);
    AUTO_CLOSE int input = memfd_create("question", MFD_CLOEXEC);
    AUTO_CLOSE int output = write(input, &question, size) == (ssize_t)size
                                ? helper_run(&helper, input, "ask git about", path)
                                : -EIO;

    return output >= 0 && read(output, &answer, sizeof answer) == sizeof answer &&
           (answer.kind == COMMITTED_DIRECTORY || answer.unchanged);
}

/* The one that answers the sentry, which it may do until the run ends. */
static struct helper reader;

void serve_committed(struct request *request)
{
    const struct view *view = &sandbox_plan()->view;
    struct words args = {0};
    int ends[2];

    /* The request has no arguments: what the helper may read is for the warden alone to say. */
    if (request->len || request->fd >= 0 || reader.args) {
        link_reply(request, -EINVAL, NULL, 0, -1);
        return;
    }
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends)) {
        link_reply(request, -errno, NULL, 0, -1);
        return;
    }
    words_add(&args, "cordon-git");
    words_add(&args, "committed");
    for (size_t i = 0; i < view->count; i++) {
        const struct view_entry *entry = &view->entries[i];

        if (entry->is_directory && (entry->launch.guarded || entry->launch.system))
            words_add(&args, entry->host_path);
    }
    words_add(&args, NULL);
    reader.args = args.items;

    int error = helper_start(&reader, ends[0], ends[0]);

    link_reply(request, error, NULL, 0, error ? -1 : ends[1]);
    close(ends[0]);
    close(ends[1]);
}

static void stop_reader(void)
{
    helper_stop(&reader);
}

const struct service committed_service = {.finish = stop_reader};
