/* `cordon kept`, and the bounds on what is kept. */
#include "base/host/status.h"
#include "helpers/commit/share/store.h"

#define AGE_MAX (SECOND * 60 * 60 * 24 * 30)

static int compare_ages(const void *first, const void *second)
{
    const struct kept_file *a = first, *b = second;

    return (a->modified < b->modified) - (a->modified > b->modified)
               ?: (a->named < b->named) - (a->named > b->named);
}

static struct kept_files find_all(void)
{
    struct kept_files files = {0};

    for (size_t i = 0; kept_place(i); i++)
        kept_find_in(&files, kept_place(i), NULL);
    if (files.count)
        qsort(files.items, files.count, sizeof *files.items, compare_ages);
    return files;
}

/* False if it has come into use, or cannot be removed. */
static bool remove_file(const struct kept_file *file)
{
    struct stat st;
    AUTO_CLOSE int fd = kept_open_idle(AT_FDCWD, file->path, &st);

    return fd >= 0 && unlink(file->path) == 0;
}

/* What is left of a bound, as the files are gone through from the newest. */
struct room {
    uint64_t bytes, count;
    bool has_newest; /* which takes up none of it */
};

/* Why the file must go; or else NULL, and it takes its room. */
static const char *take_room(struct room *room, const struct kept_file *file)
{
    if (!room->has_newest) {
        room->has_newest = true;
        return NULL;
    }
    if (file->modified < time_real() - AGE_MAX)
        return "they were over 30 days old";
    if (file->size > room->bytes || !room->count)
        return "newer ones need the room";
    room->bytes -= file->size;
    room->count--;
    return NULL;
}

void kept_evict(nanos since)
{
    /* Apart, so that what nobody asked for never displaces what somebody did. */
    struct room asked = {.bytes = 2 * GIB, .count = 1000}, volumes = {.bytes = GIB, .count = 100};
    AUTO_KEPT struct kept_files files = find_all();

    for (size_t i = 0; i < files.count; i++) {
        const struct kept_file *file = &files.items[i];

        /* One that names no directory was kept with the promise that only the user removes it. */
        if (!file->directory && file->kind != KEPT_LAYER)
            continue;

        const char *why = take_room(file->kind == KEPT_VOLUME ? &volumes : &asked, file);

        if (why && file->named < since && remove_file(file))
            complain(0, "removed changes that were kept for %s, since %s",
                     file->directory ?: "a root", why);
    }
}

/* For a file that does not say: the name's hash can confirm one near the current directory. */
static const char *guess_directory(const struct kept_file *file)
{
    const char *name = basename(file->path);
    int base_len = kept_parse_name(name, &(struct kept_file){0});
    char *above = word_printf("%s/", getcwd(NULL, 0) ?: "");

    for (char *slash; (slash = strrchr(above, '/'));) {
        *slash = '\0';

        const char *guess = word_printf("%s/%.*s", above, base_len, name);

        if (kept_is_named_for(name, guess))
            return guess;
    }
    return NULL;
}

static void print_file(const struct kept_file *file)
{
    time_t seconds = file->modified / SECOND;
    struct tm parts = {0};
    char when[32];

    localtime_r(&seconds, &parts);
    (void)strftime(when, sizeof when, "%F %R", &parts);
    printf("%s  %6s  %-9s  ", when, show_size(file->size), kept_kinds[file->kind].label);
    if (file->kind == KEPT_LAYER)
        printf("cordon run --layer %s\n", shell_word(file->path));
    else
        printf("cordon apply %s %s\n", shell_word(file->path),
               shell_word(file->directory ?: guess_directory(file) ?: "DIR"));
}

int kept_list(bool prunes)
{
    AUTO_KEPT struct kept_files files = find_all();
    int status = 0;

    for (size_t i = 0; i < files.count; i++) {
        const struct kept_file *file = &files.items[i];

        if (!prunes)
            print_file(file);
        else if (remove_file(file))
            printf("removed %s\n", shell_word(file->path));
        else if (errno != ENOENT && errno != EWOULDBLOCK)
            status = complain(STATUS_FAILED, "cannot remove %s: %s", file->path, strerror(errno));
    }
    return status;
}
