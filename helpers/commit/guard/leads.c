/*
 * If the host's .envrc is a link to scripts/env.sh, a change to that script is a change to .envrc.
 * Nothing leads back from a file to its links, so they are searched for: in each directory that has
 * a change in or below it, and then from the top down. A share that is written through is searched
 * whole only once, since each fsync would pay for it. Only the host's files are read here, never
 * the guest's.
 */
#include "helpers/commit/guard/leads.h"

#include <dirent.h>
#include <errno.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>

#include "abi/stored/kept.h"
#include "base/fields.h"
#include "base/host/cache.h"
#include "base/host/resolve.h"
#include "helpers/commit/guard/git.h"
#include "helpers/commit/guard/zone.h"

/* How many names are read: in the whole share; and at each fsync, near a change and elsewhere. */
#define SEARCH_NAMES         1000000
#define SEARCH_NAMES_NEAR    5000
#define SEARCH_NAMES_IN_STEP 200

struct note {
    const char *path;
    unsigned kinds;
};

struct search {
    struct leads *leads;
    struct text queue; /* of directories, by their absolute paths */
    long names_left;
    struct text *found; /* gets the held links, unless it is NULL */
};

static int compare_notes(const void *first, const void *second)
{
    return strcasecmp(((const struct note *)first)->path, ((const struct note *)second)->path);
}

static struct note *find_note(const struct leads *leads, const char *path)
{
    struct note **found = tfind(&(struct note){.path = path}, &leads->noted, compare_notes);

    return found ? *found : NULL;
}

static void note(struct leads *leads, enum lead kind, const char *absolute)
{
    if (strncmp(absolute, leads->share->path, leads->root_len) != 0 ||
        absolute[leads->root_len] != '/')
        return;

    const char *path = absolute + leads->root_len + 1;
    struct note *known = find_note(leads, path);

    if (known) {
        known->kinds |= kind;
        return;
    }

    struct note *added = malloc(sizeof *added + strlen(path) + 1);

    if (added)
        *added = (struct note){memcpy(added + 1, path, strlen(path) + 1), kind};
    if (!added || !tsearch(added, &leads->noted, compare_notes)) {
        free(added);
        leads->failed = true;
    }
}

static void note_way(void *leads, const char *path, bool is_link, bool is_last)
{
    note(leads, LEAD_WAY, path);
}

/* A path that cannot be resolved to its end still has a way. */
static void resolve(struct leads *leads, const char *path, char real[PATH_MAX])
{
    resolve_path(path, real, note_way, leads);
}

static unsigned char type_of(const char *path, const struct dirent *entry)
{
    struct stat st;

    if (entry->d_type != DT_UNKNOWN)
        return entry->d_type;
    return lstat(path, &st) ? DT_UNKNOWN : IFTODT(st.st_mode);
}

/* The host runs what is at `path`, and so whatever that, or a link in it, leads to. */
static void trace(void *context, const char *path)
{
    struct leads *leads = context;
    char real[PATH_MAX], entry_path[2 * PATH_MAX];

    resolve(leads, path, real);
    note(leads, LEAD_END, real);

    DIR *dir = opendir(real);

    for (const struct dirent *entry; dir && (entry = readdir(dir));) {
        (void)snprintf(entry_path, sizeof entry_path, "%s/%s", path, entry->d_name);
        if (type_of(entry_path, entry) == DT_LNK) {
            resolve(leads, entry_path, real);
            note(leads, LEAD_END, real);
        }
    }
    if (dir)
        closedir(dir);
}

static struct shared_path shared(const struct leads *leads, const char *path, size_t len)
{
    return (struct shared_path){path, len, leads->root_len, leads->share->guest_path};
}

static enum zone zone_of_directory(const struct leads *leads, char *text)
{
    enum zone zone = ZONE_PLAIN;

    for (struct shared_path path = shared(leads, text, leads->root_len);
         shared_path_descend(&path);) {
        char next = text[path.len];

        text[path.len] = '\0';
        zone = zone_of(zone, &path, true);
        text[path.len] = next;
    }
    return zone;
}

static void note_if_secret(struct leads *leads, const struct shared_path *link)
{
    char real[PATH_MAX];

    if (secrecy_of(&leads->share->secrets, SECRECY_NONE, link, false) == SECRECY_HIDDEN &&
        realpath(link->text, real))
        note(leads, LEAD_SECRET, real);
}

static void visit(struct search *search, enum zone parent, const char *text, bool is_link,
                  bool near_change)
{
    struct leads *leads = search->leads;
    struct shared_path path = shared(leads, text, strlen(text));
    struct stat st;
    enum zone zone = zone_of(parent, &path, !is_link || (!stat(text, &st) && S_ISDIR(st.st_mode)));

    if (is_link)
        note_if_secret(leads, &path);
    /* A commit that was killed may have left a link under its temporary name. */
    if (is_link && zone == ZONE_HELD && !strstr(text + leads->root_len, "/.cordon-")) {
        trace(leads, text);
        if (search->found)
            fields_add(search->found, "link", text);
    } else if (!is_link && (zone == ZONE_HELD || (zone == ZONE_PLAIN && !near_change))) {
        fields_add(&search->queue, "directory", text);
    }
}

/* `path` has room for PATH_MAX bytes, and is as it was afterwards. */
static void search_in(struct search *search, char *path, bool near_change)
{
    enum zone zone = zone_of_directory(search->leads, path);
    size_t len = strlen(path);
    /* A directory that grows by a file for each fsync must not be read whole at each. */
    long own = search->leads->share->in_step ? SEARCH_NAMES_NEAR : LONG_MAX;
    long *left = near_change ? &own : &search->names_left;
    DIR *dir = zone == ZONE_PLAIN || zone == ZONE_HELD ? opendir(len ? path : "/") : NULL;

    for (const struct dirent *entry; dir && (*left)-- > 0 && (entry = readdir(dir));) {
        if (entry->d_type == DT_REG || !path_is_clean(entry->d_name) ||
            snprintf(path + len, PATH_MAX - len, "/%s", entry->d_name) >= (int)(PATH_MAX - len))
            continue;

        unsigned char type = type_of(path, entry);

        if (type == DT_LNK || type == DT_DIR)
            visit(search, zone, path, type == DT_LNK, near_change);
    }
    path[len] = '\0';
    if (dir)
        closedir(dir);
}

static void search_queued(struct search *search)
{
    char path[PATH_MAX];

    for (size_t done = 0; done < search->queue.len && search->names_left > 0;) {
        struct fields rest = {search->queue.data + done, search->queue.len - done};

        done += strlen(rest.data) + 1;
        (void)snprintf(path, sizeof path, "%s", fields_get(rest, "directory"));
        search_in(search, path, false);
    }
    search->leads->failed |= search->queue.failed;
    text_release(&search->queue);
}

/* The set is sorted, so a directory is new if the change before was not in it. */
static void search_near_changes(struct search *search, const struct change_set *set)
{
    struct share *share = search->leads->share;
    size_t root_len = search->leads->root_len;
    const char *previous = "";
    char path[PATH_MAX];
    struct stat st;

    changes_for_each(change, set) {
        const char *end = change->path;

        while (*end && *end == *previous++)
            end++;
        for (; (end = strchr(end, '/')); end++) {
            int len = (int)(end - change->path);

            if (snprintf(path, sizeof path, "%.*s/%.*s", (int)root_len, share->path, len,
                         change->path) >= (int)sizeof path ||
                share_stat(share, path + root_len + 1, &st) || !S_ISDIR(st.st_mode))
                break;
            search_in(search, path, true);
        }
        previous = change->path;
    }
}

static void search_links(struct leads *leads, const struct change_set *set)
{
    struct share *share = leads->share;
    struct search search = {leads,
                            .names_left = share->in_step ? SEARCH_NAMES_IN_STEP : SEARCH_NAMES};
    char top[PATH_MAX];

    *(char *)mempcpy(top, share->path, leads->root_len) = '\0';
    search_in(&search, top, true);
    search_near_changes(&search, set);
    search_queued(&search);
    if (share->was_searched) {
        fields_for_each(link, fields_of(&share->held_links), "link")
            trace(leads, link);
    } else {
        search = (struct search){leads, .names_left = SEARCH_NAMES,
                                 .found = share->in_step ? &share->held_links : NULL};
        fields_add(&search.queue, "directory", top);
        search_queued(&search);
        share->was_searched = share->in_step && !leads->failed;
    }
    leads->failed |= share->held_links.failed;
}

static void note_commands(struct leads *leads)
{
    char directory[PATH_MAX];

    for (const char *at = getenv("PATH") ?: "", *end; *at; at = end + (*end == ':')) {
        int len = (int)((end = strchrnul(at, ':')) - at);

        while (len && at[len - 1] == '/')
            len--;
        (void)snprintf(directory, sizeof directory, "%.*s", len, at);
        note(leads, LEAD_COMMANDS, directory);
    }
}

static void trace_own_files(struct leads *leads)
{
    const struct share *share = leads->share;
    char path[2 * PATH_MAX];

    /* Other sandboxes run the images that are kept here. */
    if (cache_path(path, "/cordon", ""))
        trace(leads, path);
    cache_spare_path(path);
    trace(leads, path);

    trace(leads, kept_place(0));
    for (size_t i = 0; i < share->own_files.count; i++)
        trace(leads, share->own_files.items[i]);
    /* Were a link put on the way to a share, the same command would next share where that leads. */
    for (size_t i = 0; i < share->shared_paths.count; i++)
        resolve(leads, share->shared_paths.items[i], path);
}

int leads_find(struct leads *leads, struct share *share, const struct change_set *set)
{
    *leads = (struct leads){share, .root_len = share->root_len};
    search_links(leads, set);
    git_each_program(share, set, trace, leads);
    trace_own_files(leads);
    note_commands(leads);
    return leads->failed ? -ENOMEM : 0;
}

unsigned leads_at(const struct leads *leads, const char *path)
{
    const struct note *found = find_note(leads, path);

    return found ? found->kinds : 0;
}

void leads_release(struct leads *leads)
{
    tdestroy(TAKE(leads->noted), free);
}
