#include "helpers/commit/guard/hidden.h"

#include <search.h>
#include <xxhash.h>

#include "abi/helpers/commit.h"
#include "abi/secrets/contents.h"
#include "abi/secrets/git_tokens.h"
#include "abi/warden/hidden.h"
#include "helpers/commit/share/broker.h"

static void *reported; /* a tree of the hashes of paths */

void hidden_catch_up(int list)
{
    static off_t taken;

    for (uint64_t hash; pread(list, &hash, sizeof hash, taken) == sizeof hash; taken += sizeof hash)
        path_hashes_add(&reported, hash);
}

bool hidden_was_reported(const struct share *share, const char *path)
{
    if (!reported)
        return false;

    struct path_text whole = share_whole_path(share, path);
    struct shared_path part = share_part(share, whole.text, share->root_len);

    do {
        if (tfind(&(uint64_t){XXH3_64bits(whole.text, part.len)}, &reported, compare_path_hashes))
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
    AUTO_BYTES char *bytes = malloc(wanted);
    enum finding found = bytes && (len = pread(fd, bytes, wanted, 0)) >= 0
                             ? contents_judge(by_name, bytes, len, st.st_size)
                             : FOUND_SECRET;

    return found == FOUND_SECRET ||
           (found == FOUND_GIT_CONFIG && git_tokens_remove(bytes, len, true));
}

/* How much of `path` is the directory of the working tree that it is in, with a slash; or -1. */
static long working_tree_len(struct share *share, const char *path)
{
    long len = (long)strlen(path);

    while (len >= 0 && ((len && path[len - 1] != '/') ||
                        !share_mode(share, path_printf("%.*s.git", (int)len, path).text)))
        len--;
    return len;
}

bool hidden_is_committed(struct share *share, const char *path)
{
    const struct helper_job job = {
        "ask git about", path, {"cordon-git", "committed", share->path, share->git_directory}};
    long tree_len = working_tree_len(share, path);
    AUTO_TEXT struct text input = {0}, output = {0};
    struct committed_answer answer;
    struct committed_message question;

    if (tree_len < 0 || strncmp(path + tree_len, ".git/", strlen(".git/")) == 0)
        return false;
    stpcpy(question.strings, share_whole_path(share, path).text);
    text_append(&input, &question,
                committed_question_finish(&question, share->root_len + tree_len));
    if (broker_run(&job, &input, &output) || output.len < sizeof answer)
        return false;
    memcpy(&answer, output.data, sizeof answer);
    return answer.kind == COMMITTED_DIRECTORY || answer.unchanged;
}
