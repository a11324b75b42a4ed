#include "cmd/plan/worktree.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/host/resolve.h"
#include "base/host/words.h"

/* Opens without waiting, whatever is there. */
static FILE *open_text(const char *directory, const char *name)
{
    char path[2 * PATH_MAX];
    struct stat st;

    (void)snprintf(path, sizeof path, "%s/%s", directory, name);
    return stat(path, &st) == 0 && S_ISREG(st.st_mode) ? fopen(path, "re") : NULL;
}

/* What the file `name` in `directory` points to, after `prefix`: a real path, or NULL. */
static const char *read_pointer(const char *directory, const char *name, const char *prefix)
{
    FILE *file = open_text(directory, name);
    char line[PATH_MAX];
    bool found =
        file && fgets(line, sizeof line, file) && strncmp(line, prefix, strlen(prefix)) == 0;

    if (file)
        (void)fclose(file);
    if (!found)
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
