#include "cmd/plan/view/worktree.h"

#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/host/procfs.h"
#include "base/host/resolve.h"
#include "base/host/words.h"

/* What the file `name` in `directory` points to, after `prefix`: a real path, or NULL. */
static const char *read_pointer(const char *directory, const char *name, const char *prefix)
{
    const char *file = word_printf("%s/%s", directory, name);
    char line[PROC_TEXT_BYTES];
    struct stat st;

    /* Opening anything else may wait. */
    if (stat(file, &st) || !S_ISREG(st.st_mode) || !proc_read(line, "%s", file) ||
        strncmp(line, prefix, strlen(prefix)) != 0)
        return NULL;

    char *path = line + strlen(prefix);

    path[strcspn(path, "\r\n")] = '\0';
    return realpath(word_printf("%s/%s", *path == '/' ? "" : directory, path), NULL);
}

/* The workspace may be a stranger's, so all that counts is written outside it. */
const char *git_common_directory(const char *directory)
{
    const char *own = read_pointer(directory, ".git", "gitdir: ");

    if (!own || path_is_within(own, directory))
        return NULL;

    const char *back = read_pointer(own, "gitdir", ""),
               *common = read_pointer(own, "commondir", "");

    if (!back || !common || strcmp(back, word_printf("%s/.git", directory)) != 0 ||
        strcmp(own, word_printf("%s/worktrees/%s", common, basename(own))) != 0)
        return NULL;
    return access(word_printf("%s/objects", common), F_OK) ? NULL : common;
}
