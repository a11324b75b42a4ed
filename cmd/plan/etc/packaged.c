#include "cmd/plan/etc/packaged.h"

#include <fcntl.h>
#include <glob.h>
#include <nettle/base16.h>
#include <nettle/nettle-meta.h>
#include <string.h>
#include <sys/stat.h>

#include "base/host/descriptor.h"
#include "base/host/helper.h"

#define HEX_DIGITS "0123456789abcdef"
#define LIST_MAX   GIB

static const char *const rpm_query[] = {"/usr/bin/rpm",       "--query", "--all", "--queryformat",
                                        "[%{FILEDIGESTS}\n]", NULL};

/* Each has the digests of its files, in hexadecimal, as words in `lists` or in what `query` says.
 */
static const struct manager {
    const char *witness;
    const struct nettle_hash *hash;
    const char *lists;
    const char *const *query;
} managers[] = {
    {"/var/lib/dpkg/status", &nettle_md5, .lists = "/var/lib/dpkg/{status,info/*.md5sums}"},
    {"/var/lib/pacman/local", &nettle_md5, .lists = "/var/lib/pacman/local/*/files"},
    {"/var/lib/rpm/rpmdb.sqlite", &nettle_sha256, .query = rpm_query},
    {"/var/lib/rpm/Packages.db", &nettle_sha256, .query = rpm_query},
    {"/var/lib/rpm/Packages", &nettle_sha256, .query = rpm_query},
};

static const struct manager *find_manager(void)
{
    struct stat st;

    /* One distribution may have another's tools, with an empty database. */
    for (size_t i = 0; i < ARRAY_SIZE(managers); i++)
        if (stat(managers[i].witness, &st) == 0 && (st.st_size || S_ISDIR(st.st_mode)))
            return &managers[i];
    return NULL;
}

const char *packages_witness(void)
{
    const struct manager *manager = find_manager();

    return manager ? manager->witness : NULL;
}

static const char *digest_of(const struct nettle_hash *hash, const struct etc_file *file)
{
    AUTO_BYTES char *context = word_alloc(hash->context_size);
    AUTO_BYTES char *digest = word_alloc(hash->digest_size);
    char *hex = word_alloc_zeroed(BASE16_ENCODE_LENGTH(hash->digest_size) + 1);

    hash->init(context);
    hash->update(context, file->len, (const uint8_t *)file->bytes);
    hash->digest(context, hash->digest_size, (uint8_t *)digest);
    base16_encode_update(hex, hash->digest_size, (const uint8_t *)digest);
    return hex;
}

/* `wanted` has a flag for each digest, which is set if the list names it. */
static void read_list(int fd, const struct table *wanted)
{
    AUTO_TEXT struct text list = {0};
    size_t len = wanted->count ? strlen(wanted->rows[0].key) : 0;

    if (read_whole(fd, LIST_MAX, &list))
        return;
    for (char *rest = list.data, *word; (word = strsep(&rest, " \t\n"));) {
        bool *is_listed = strspn(word, HEX_DIGITS) == len ? table_find(wanted, word) : NULL;

        if (is_listed)
            *is_listed = true;
    }
}

static void read_lists(const char *pattern, const struct table *wanted)
{
    glob_t lists = {0};

    glob(pattern, GLOB_BRACE | GLOB_NOSORT, NULL, &lists);
    for (size_t i = 0; i < lists.gl_pathc; i++) {
        AUTO_CLOSE int fd = open(lists.gl_pathv[i], O_RDONLY | O_CLOEXEC);

        read_list(fd, wanted);
    }
    globfree(&lists);
}

static void read_answer(const char *const *query, const struct table *wanted)
{
    struct helper manager = {.args = query, .kind = HELPER_USERS};
    AUTO_CLOSE int nothing = open("/dev/null", O_RDONLY | O_CLOEXEC);
    AUTO_CLOSE int answer = memfd_holding(NULL, 0);

    if (access(query[0], X_OK) == 0 && helper_start(&manager, nothing, answer) == 0 &&
        helper_wait(&manager) == 0)
        read_list(answer, wanted);
}

void packages_vouch(const struct table *files)
{
    const struct manager *manager = find_manager();
    struct table wanted = {0}, flags = {0};

    if (!manager)
        return;
    table_for_each(struct etc_file, file, files) {
        const char *digest = S_ISREG(file->mode) ? digest_of(manager->hash, file) : NULL;

        if (!digest)
            continue;
        /* Files that are alike share the first one's flag. */
        table_add(&wanted, digest, &file->is_packaged);
        table_add(&flags, file->path, table_find(&wanted, digest));
    }
    if (manager->lists)
        read_lists(manager->lists, &wanted);
    else
        read_answer(manager->query, &wanted);
    table_for_each(struct etc_file, file, files)
        file->is_packaged = S_ISREG(file->mode) && *(bool *)table_find(&flags, file->path);
}
