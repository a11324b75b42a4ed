#include "cmd/plan/tools/find/listing.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "base/checksum.h"
#include "base/host/cache.h"
#include "base/host/descriptor.h"
#include "base/host/procfs.h"
#include "base/host/resolve.h"
#include "base/host/table.h"
#include "base/timer.h"
#include "cmd/plan/tools/find/leads.h"
#include "cmd/plan/view/view.h"

#define ALTERNATIVES "/etc/alternatives"
#define KEPT_FROM    8
/* People edit their own in place, which does not change the directory. */
#define KEPT_FROM_WITH_SCRIPTS 64

static void read_link(int directory, const char *name, char target[PATH_MAX])
{
    ssize_t len = readlinkat(directory, name, target, PATH_MAX - 1);

    target[MAX(len, 0)] = '\0';
}

static bool link_leads_out(int directory, const char *name, bool is_distributions)
{
    char first[PATH_MAX], second[PATH_MAX];
    const char *target = first;

    read_link(directory, name, first);
    if (!is_distributions)
        return strchr(target, '/');
    if (path_is_within(first, ALTERNATIVES)) {
        read_link(AT_FDCWD, first, second);
        target = second;
    }
    return target[0] == '/' ? !view_is_distributions(target) : strstr(target, "../../") != NULL;
}

static bool link_leaves_tree(int fd, const char *name, const char *directory, const char *tree)
{
    char target[PATH_MAX];

    read_link(fd, name, target);
    return !path_is_within(path_clean(directory, target), tree);
}

static bool script_leads_anew(int directory, const char *name, struct table *known, bool *any)
{
    struct words leads = {0};
    size_t before = known->count;

    *any |= script_leads(directory, name, &leads);
    for (size_t i = 0; i < leads.count; i++)
        if (!view_is_distributions(leads.items[i]) && !table_find(known, leads.items[i]) &&
            faccessat(directory, name, X_OK, 0) == 0)
            table_add(known, leads.items[i], "");
    return known->count > before;
}

/* True if that is worth keeping. The distribution's scripts are taken to use its own programs. */
static bool list(const char *directory, const char *tree, struct words *names)
{
    AUTO_DIR DIR *listing = opendir(directory);
    bool is_distributions = view_is_distributions(directory);
    struct table known = {0};
    size_t count = 0;
    bool has_scripts = false;

    for (const struct dirent *entry; listing && (entry = readdir(listing)); count++) {
        const char *name = entry->d_name;
        int fd = dirfd(listing);
        bool may_be_link = entry->d_type == DT_LNK || entry->d_type == DT_UNKNOWN;
        bool may_be_script = entry->d_type == DT_REG || entry->d_type == DT_UNKNOWN;

        if ((may_be_link && (tree ? link_leaves_tree(fd, name, directory, tree)
                                  : link_leads_out(fd, name, is_distributions))) ||
            (may_be_script && !tree && !is_distributions &&
             script_leads_anew(fd, name, &known, &has_scripts)))
            words_add(names, word_printf("%s", name));
    }
    return count >= (has_scripts ? KEPT_FROM_WITH_SCRIPTS : KEPT_FROM);
}

/* It differs once the directory has changed. NULL while a change might not yet show in its time. */
static const char *version_of(const char *directory)
{
    struct stat st;

    if (stat(directory, &st))
        return "";

    nanos changed = timespec_to_nanos(st.st_ctim);
    nanos tick = st.st_ctim.tv_nsec ? 20 * MILLISECOND : 2 * SECOND;

    return time_real() - changed < tick ? NULL
                                        : word_printf("%lx-%lx-%lx", st.st_dev, st.st_ino, changed);
}

/* A record is "STAMP/NAME/NAME...". */
static bool recall(const char *key, const char *stamp, struct words *names)
{
    char record[PATH_MAX], *rest = record;

    cache_read_note(key, record);
    if (strcmp(strsep(&rest, "/"), stamp) != 0)
        return false;
    for (const char *name; (name = strsep(&rest, "/"));)
        words_add(names, word_printf("%s", name));
    return true;
}

static void keep(const char *key, const char *stamp, struct words names)
{
    AUTO_TEXT struct text record = {0};

    text_printf(&record, "%s", stamp);
    for (size_t i = 0; i < names.count; i++)
        text_printf(&record, "/%s", names.items[i]);
    if (!record.failed)
        cache_note(key, record.data);
}

struct words programs_that_lead_out(const char *directory, const char *tree)
{
    const char *asked = word_printf("%s:%s", directory, tree ?: "");
    const char *key = word_printf("path-1-%016lx", checksum_bytes(asked, strlen(asked)));
    const char *own = version_of(directory);
    const char *choices = view_is_distributions(directory) ? version_of(ALTERNATIVES) : "";
    const char *stamp = own && choices ? word_printf("%s+%s", own, choices) : NULL;
    struct words names = {0};

    if (stamp && recall(key, stamp, &names))
        return names;
    if (list(directory, tree, &names) && stamp)
        keep(key, stamp, names);
    return names;
}
