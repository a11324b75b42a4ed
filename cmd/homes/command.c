/* `cordon homes`: lists and removes them. What is in one is a guest's work: no link is followed. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fts.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <time.h>

#include "abi/stored/pack_store.h"
#include "base/host/descriptor.h"
#include "base/host/message.h"
#include "base/host/status.h"
#include "cmd/commands.h"
#include "cmd/homes/store.h"

#define ROW "%-20s  %7s  %-16s  %s\n"

static const char usage[] = "usage: cordon homes [ls]\n"
                            "       cordon homes rm NAME...\n\n"
                            "Lists the homes that --home has made, or removes some for good.";

/* Returns the first error, or 0. */
static int walk(const char *top, int (*visit)(const FTSENT *file, void *context), void *context)
{
    FTS *tree = fts_open((char *[]){(char *)top, NULL}, FTS_PHYSICAL | FTS_XDEV, NULL);
    int first = 0;

    if (!tree)
        return -errno;
    for (const FTSENT *file; (file = fts_read(tree));) {
        int error = visit(file, context);

        first = first ?: error;
    }
    first = first ?: -errno;
    fts_close(tree);
    return first;
}

static int add_size(const FTSENT *file, void *bytes)
{
    const struct stat *st = file->fts_statp;

    if (file->fts_info == FTS_F || file->fts_info == FTS_D)
        *(uint64_t *)bytes +=
            st->st_blocks * S_BLKSIZE / (S_ISDIR(st->st_mode) ? 1 : st->st_nlink ?: 1);
    return 0;
}

static int remove_file(const FTSENT *file, void *context)
{
    if (file->fts_info == FTS_D) /* Go's module cache, for one, is read-only */
        return chmod(file->fts_accpath, S_IRWXU) ? -errno : 0;
    return remove(file->fts_accpath) && errno != ENOENT ? -errno : 0;
}

static int is_home(const struct dirent *entry)
{
    const char *ending = strrchr(entry->d_name, '.');

    return entry->d_name[0] != '.' && ending && strcmp(ending, HOME_ENDING) == 0;
}

static bool is_in_use(const char *entry)
{
    AUTO_CLOSE int locked = store_lock(AT_FDCWD, entry, LOCK_EX | LOCK_NB);

    return locked == -EWOULDBLOCK;
}

static void list_home(const char *entry)
{
    uint64_t bytes = 0;
    struct stat st;
    char used[32];

    if (lstat(entry, &st))
        return;
    walk(word_printf("%s/files", entry), add_size, &bytes);
    if (!strftime(used, sizeof used, "%F %R", localtime(&st.st_mtime) ?: &(struct tm){0}))
        used[0] = '\0';
    printf(ROW, word_printable(word_printf("%.*s", (int)(strrchr(entry, '.') - entry), entry)),
           show_size(bytes), used, is_in_use(entry) ? "in use" : "idle");
}

static int list_homes(bool any)
{
    struct dirent **entries = NULL;
    int count = any ? scandir(".", &entries, is_home, alphasort) : 0;

    if (count < 0)
        return complain(STATUS_FAILED, "cannot list the homes: %s", strerror(errno));
    printf(ROW, "NAME", "SIZE", "LAST USED", "STATE");
    for (int i = 0; i < count; i++)
        list_home(entries[i]->d_name);
    return 0;
}

/* It loses its name first, so that a removal that is cut short leaves no run half a home. */
static int remove_home(const char *name)
{
    const char *aside = word_printf(".%s" HOME_ENDING, name), *entry = aside + 1;
    AUTO_CLOSE int locked = store_lock(AT_FDCWD, entry, LOCK_EX | LOCK_NB);
    bool was_cut_short = access(aside, F_OK) == 0;
    int error = was_cut_short ? walk(aside, remove_file, NULL) : 0;

    if (error || locked < 0)
        return error ?: was_cut_short && locked == -ENOENT ? 0 : locked;
    return rename(entry, aside) ? -errno : walk(aside, remove_file, NULL);
}

static bool remove_and_tell(const char *name, bool any)
{
    if (!home_name_is_valid(name))
        return false;

    int error = any ? remove_home(name) : -ENOENT;

    if (!error)
        printf("removed %s\n", name);
    else if (error == -EWOULDBLOCK)
        complain(error, "the home %s is in use, and stays", name);
    else if (error == -ENOENT)
        complain(error, "there is no home %s; see cordon homes", name);
    else
        complain_errno(error, "cannot remove the home %s", name);
    return !error;
}

int command_homes(char **words)
{
    bool removing = word_among(words[0], "rm") && words[1];
    int status = 0;

    for (char **word = words; *word; word++)
        if (word_among(*word, "--help", "-h"))
            return puts(usage) < 0;
    if (!removing && words[0] && (!word_among(words[0], "ls") || words[1]))
        return complain(STATUS_FAILED, "homes takes ls or rm NAME; see cordon homes --help");

    const char *directory = homes_directory();
    bool any = directory && chdir(directory) == 0;

    if (!directory)
        return STATUS_FAILED;
    if (!any && errno != ENOENT)
        return complain(STATUS_FAILED, "cannot open %s: %s", directory, strerror(errno));
    if (!removing)
        return list_homes(any);
    while (*++words)
        status = remove_and_tell(*words, any) ? status : STATUS_FAILED;
    return status;
}
