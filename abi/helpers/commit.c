#include "abi/helpers/commit.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/host/words.h"

/* Where changes are kept, and what git would run. It gets no other, since any may be a secret. */
#define VARIABLES                                                                                  \
    "@(HOME|XDG_STATE_HOME|XDG_CONFIG_HOME|XDG_CACHE_HOME|TMPDIR|TZ|PATH|GIT_*|EDITOR|VISUAL|"     \
    "PAGER|SSH_ASKPASS)=*"

const char **commit_environment(void)
{
    static struct words kept;

    if (kept.count)
        return kept.items;
    for (char **variable = environ; *variable; variable++)
        if (fnmatch(VARIABLES, *variable, FNM_EXTMATCH) == 0)
            words_add(&kept, *variable);
    words_add(&kept, NULL);
    return kept.items;
}

int open_share_root(const char *path, bool *is_file)
{
    int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    *is_file = fd < 0 && errno == ENOTDIR;
    if (*is_file)
        fd = open(word_printf("%.*s", (int)(basename(path) - path), path),
                  O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return fd < 0 ? -errno : fd;
}

int compare_path_hashes(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(uint64_t));
}

bool path_hashes_add(void **tree, uint64_t hash)
{
    if (tfind(&hash, tree, compare_path_hashes))
        return false;
    return must_allocate(
        tsearch(memcpy(word_alloc(sizeof hash), &hash, sizeof hash), tree, compare_path_hashes));
}
