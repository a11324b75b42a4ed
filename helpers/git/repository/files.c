/* Reading the three sides, and giving advice. */
#include <errno.h>

#include "base/host/procfs.h"
#include "base/host/resolve.h"
#include "helpers/git/repository/repository.h"

#define FILE_BYTES_MAX (512 * MIB)

const char *path_on(enum side side, const char *path)
{
    const struct file *file = table_find(&repo.files, path);

    if (side == HOST || !file || (side == BASE && file->base == BASE_HOST))
        return word_printf("%s/%s", repo.directory, path);
    return word_printf("%s/%s/%s", repo.scratch, side == GUEST ? "new" : "old", path);
}

struct bytes read_side(enum side side, const char *path)
{
    const char *whole = path_on(side, path);
    struct stat st;

    if (stat(whole, &st) || !S_ISREG(st.st_mode))
        return (struct bytes){0};
    if ((uint64_t)st.st_size > FILE_BYTES_MAX)
        refuse("%s has over %d MiB", path, (int)(FILE_BYTES_MAX / MIB));

    AUTO_STREAM FILE *in = fopen(whole, "re");

    if (!in && errno == ENOENT)
        return (struct bytes){0};
    if (!in)
        refuse("%s: %s", path, strerror(errno));

    struct bytes bytes = {allocated(calloc(1, st.st_size + 1)), 0};

    bytes.len = fread(bytes.data, 1, st.st_size, in);
    return bytes;
}

const char *read_line(enum side side, const char *path)
{
    char *text = read_side(side, path).data;

    return strsep(&text, "\r\n");
}

void list_directory(struct table *names, const char *directory)
{
    AUTO_DIR DIR *dir = opendir(directory);

    for (const struct dirent *entry; dir && (entry = readdir(dir));) {
        const char *name = word_printf("%s", entry->d_name);

        if (!same(name, ".") && !same(name, ".."))
            table_add(names, name, name);
    }
}

bool host_has(const char *path)
{
    struct stat st;

    return lstat(path_on(HOST, path), &st) == 0;
}

bool host_changed_lately(const char *path)
{
    struct stat st;

    return lstat(path_on(HOST, path), &st) == 0 && st.st_ctim.tv_sec >= repo.since;
}

struct file *changed(const char *prefix, const char *name)
{
    return table_find(&repo.files, word_printf("%s%s", prefix, name));
}

const char *path_from(const char *directory, const char *path)
{
    const char *whole = word_printf("%s/%s", *path == '/' ? "" : directory, path);

    return realpath(whole, NULL) ?: path_clean("", whole);
}

bool is_shared(const char *path)
{
    for (char **share = repo.shares; *share; share++)
        if (path_is_within(path, *share))
            return true;
    return false;
}

void advise_bytes(enum advice advice, const char *path, uint32_t mode, const void *bytes,
                  size_t len)
{
    struct repository_advice head = {advice, mode, strlen(path) + 1, len};
    struct file *file = table_find(&repo.files, path);

    if (file && advice < ADVICE_BRINGS)
        file->advised = true;
    (void)fwrite(&head, sizeof head, 1, stdout);
    (void)fwrite(path, head.path_size, 1, stdout);
    (void)fwrite(bytes, 1, len, stdout);
}

static bool same_bytes(struct bytes a, struct bytes b)
{
    return a.data && b.data ? a.len == b.len && memcmp(a.data, b.data, a.len) == 0
                            : a.data == b.data;
}

void advise_contents(const char *path, struct bytes wanted)
{
    const struct file *file = table_find(&repo.files, path);

    if (file && file->present && same_bytes(read_side(GUEST, path), wanted))
        advise(ADVICE_PASS, path);
    else
        advise_bytes(ADVICE_WRITE, path, 0, wanted.data, wanted.len);
}

void advise(enum advice advice, const char *path)
{
    advise_bytes(advice, path, 0, "", 0);
}

void advise_text(enum advice advice, const char *path, const char *text)
{
    advise_bytes(advice, path, 0, text, strlen(text));
}

bool hold(const char *path, const char *why)
{
    const struct file *file = table_find(&repo.files, path);

    if (file && file->released)
        return false;
    advise_text(ADVICE_HOLD, path, why);
    return true;
}

bool conflict(const char *path, const char *why)
{
    if (!repo.force)
        advise_text(ADVICE_CONFLICT, path, why);
    return !repo.force;
}

void pass_if_alone(const struct file *file, bool is_untouched)
{
    if (is_untouched || file->base == BASE_HOST ||
        same_bytes(read_side(HOST, file->path), read_side(GUEST, file->path)) ||
        !conflict(file->path, "it has changed on the host too"))
        advise(ADVICE_PASS, file->path);
}
