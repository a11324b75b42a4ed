#include "helpers/commit/guard/hidden.h"

#include <errno.h>
#include <search.h>
#include <string.h>
#include <xxhash.h>

#include "abi/helpers/commit.h"
#include "abi/secrets/contents.h"
#include "abi/secrets/git_tokens.h"
#include "abi/warden/hidden.h"
#include "helpers/commit/share/broker.h"

static void *reported; /* a tree of the hashes of paths */

int hidden_catch_up(int list)
{
    static off_t taken;

    for (uint64_t hash; pread(list, &hash, sizeof hash, taken) == sizeof hash; taken += sizeof hash)
        if (path_hashes_add(&reported, hash) < 0)
            return -ENOMEM;
    return 0;
}

bool hidden_was_reported(const struct share *share, const char *path)
{
    char whole[2 * PATH_MAX];

    if (!reported)
        return false;

    struct shared_path part = {.text = share_whole_path(share, path, whole),
                               .len = share->root_len};

    do {
        if (tfind(&(uint64_t){XXH3_64bits(whole, part.len)}, &reported, compare_path_hashes))
            return true;
    } while (shared_path_descend(&part));
    return false;
}

bool hidden_by_contents(struct share *share, const char *path, enum secrecy by_name)
{
    AUTO_CLOSE int fd =
        by_name == SECRECY_PUBLIC || by_name == SECRECY_SHOWN ? -ENOENT : share_read(share, path);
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
static long working_tree_len(struct share *share, const char *path)
{
    char git[PATH_MAX + sizeof ".git"];
    struct stat st;

    for (long len = (long)strlen(path); len >= 0; len--) {
        if (len && path[len - 1] != '/')
            continue;
        (void)snprintf(git, sizeof git, "%.*s.git", (int)len, path);
        if (share_stat(share, git, &st) == 0)
            return len;
    }
    return -1;
}

bool hidden_is_committed(struct share *share, const char *path)
{
    long tree_len = working_tree_len(share, path);
    const char *const args[] = {"cordon-git", "committed", share->path, share->git_directory, NULL};
    struct committed_answer answer;
    struct committed_message question;

    if (tree_len < 0 || strncmp(path + tree_len, ".git/", strlen(".git/")) == 0)
        return false;

    share_whole_path(share, path, question.strings);

    size_t size = committed_question_finish(&question, share->root_len + tree_len);
    AUTO_CLOSE int input = memfd_holding(&question, size);
    AUTO_CLOSE int output = input < 0 ? input : broker_run(args, input, "ask git about", path);

    return output >= 0 && read(output, &answer, sizeof answer) == sizeof answer &&
           (answer.kind == COMMITTED_DIRECTORY || answer.unchanged);
}
