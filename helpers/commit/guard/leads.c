/*
 * If the host's .envrc is a link to scripts/env.sh, a change to that script is a change to .envrc.
 * Nothing leads back from a file to its links, so they are searched for: in each directory that has
 * a change in or below it, and then from the top down. A share that is written through is searched
 * whole only once, since each fsync would pay for it. Only the host's files are read here, never
 * the guest's.
 */
#include "helpers/commit/guard/leads.h"

#include <search.h>

#include "abi/stored/kept.h"
#include "base/host/cache.h"
#include "helpers/commit/guard/git.h"
#include "helpers/commit/guard/zone.h"

/* How many names are read: in the whole share; and at each fsync, near a change and elsewhere. */
#define SEARCH_NAMES         1000000
#define SEARCH_NAMES_NEAR    5000
#define SEARCH_NAMES_IN_STEP 200

struct search {
    struct leads *leads;
    struct words queue; /* owned: directories, by their absolute paths */
    long names_left;
    struct words *found; /* gets the held links, unless it is NULL */
};

static int compare_paths(const void *first, const void *second)
{
    return strcasecmp(first, second);
}

bool leads_to(const struct leads *leads, enum lead kind, const char *path)
{
    return tfind(path, &leads->noted[kind], compare_paths);
}

static void note(struct leads *leads, enum lead kind, const char *absolute)
{
    const char *path = *absolute == '/' ? path_in_share(leads->share, absolute) : NULL;

    if (path && !leads_to(leads, kind, path))
        must_allocate(tsearch(word_printf("%s", path), &leads->noted[kind], compare_paths));
}

static void note_way(void *leads, const char *path, bool is_link, bool is_last)
{
    note(leads, LEAD_WAY, path);
}

static unsigned char type_of(const char *path, const struct dirent *entry)
{
    struct stat st;

    if (entry->d_type != DT_UNKNOWN)
        return entry->d_type;
    return lstat(path, &st) ? DT_UNKNOWN : IFTODT(st.st_mode);
}

/*
 * The host runs what is at `path`, and so whatever that, or a link in it, leads to. A path that
 * cannot be resolved to its end still has a way.
 */
static void trace(void *leads, const char *path)
{
    char real[PATH_MAX];

    resolve_path(path, real, note_way, leads);
    note(leads, LEAD_END, real);

    AUTO_DIR DIR *dir = opendir(real);

    for (const struct dirent *entry; dir && (entry = readdir(dir));) {
        struct path_text inside = path_printf("%s/%s", path, entry->d_name);

        if (type_of(inside.text, entry) == DT_LNK) {
            resolve_path(inside.text, real, note_way, leads);
            note(leads, LEAD_END, real);
        }
    }
}

static enum zone zone_of_directory(const struct share *share, char *text)
{
    enum zone zone = ZONE_PLAIN;

    for (struct shared_path path = share_part(share, text, share->root_len);
         shared_path_descend(&path);) {
        char next = text[path.len];

        text[path.len] = '\0';
        zone = zone_of(zone, &path, true);
        text[path.len] = next;
    }
    return zone;
}

static void visit(struct search *search, enum zone parent, const char *text, bool is_link,
                  bool near_change)
{
    const struct share *share = search->leads->share;
    struct shared_path path = share_part(share, text, strlen(text));
    struct stat st;
    enum zone zone = zone_of(parent, &path, !is_link || (!stat(text, &st) && S_ISDIR(st.st_mode)));
    char real[PATH_MAX];

    if (is_link && secrecy_of(&share->secrets, SECRECY_NONE, &path, false) == SECRECY_HIDDEN &&
        realpath(text, real))
        note(search->leads, LEAD_SECRET, real);
    /* A commit that was killed may have left a link under its temporary name. */
    if (is_link && zone == ZONE_HELD && !strstr(text + share->root_len, "/.cordon-")) {
        trace(search->leads, text);
        if (search->found)
            words_add(search->found, word_printf("%s", text));
    } else if (!is_link && (zone == ZONE_HELD || (zone == ZONE_PLAIN && !near_change))) {
        words_add(&search->queue, word_printf("%s", text));
    }
}

static void search_in(struct search *search, char *path, bool near_change)
{
    enum zone zone = zone_of_directory(search->leads->share, path);
    /* A directory that grows by a file for each fsync must not be read whole at each. */
    long own = search->leads->share->in_step ? SEARCH_NAMES_NEAR : LONG_MAX;
    long *left = near_change ? &own : &search->names_left;
    AUTO_DIR DIR *dir =
        zone == ZONE_PLAIN || zone == ZONE_HELD ? opendir(*path ? path : "/") : NULL;
    char inside[PATH_MAX];

    for (const struct dirent *entry; dir && (*left)-- > 0 && (entry = readdir(dir));) {
        if (entry->d_type == DT_REG || !path_is_clean(entry->d_name) ||
            snprintf(inside, sizeof inside, "%s/%s", path, entry->d_name) >= PATH_MAX)
            continue;

        unsigned char type = type_of(inside, entry);

        if (type == DT_LNK || type == DT_DIR)
            visit(search, zone, inside, type == DT_LNK, near_change);
    }
}

static void search_queued(struct search *search)
{
    for (size_t i = 0; i < search->queue.count; i++) {
        AUTO_BYTES char *path = (char *)search->queue.items[i];

        if (search->names_left > 0)
            search_in(search, path, false);
    }
    free(search->queue.items);
}

/* The set is sorted, so a directory is new if the change before was not in it. */
static void search_near_changes(struct search *search, const struct change_set *set)
{
    struct share *share = search->leads->share;
    const char *previous = "";
    char path[PATH_MAX];

    changes_for_each(change, set) {
        const char *end = change->path;

        while (*end && *end == *previous++)
            end++;
        for (; (end = strchr(end, '/')); end++) {
            if (snprintf(path, sizeof path, "%.*s/%.*s", (int)share->root_len, share->path,
                         (int)(end - change->path), change->path) >= PATH_MAX ||
                !S_ISDIR(share_mode(share, path + share->root_len + 1)))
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
    struct path_text top = share_whole_path(share, "");

    search_in(&search, top.text, true);
    search_near_changes(&search, set);
    search_queued(&search);
    for (size_t i = 0; i < share->held_links.count; i++)
        trace(leads, share->held_links.items[i]);
    if (share->was_searched)
        return;
    search = (struct search){leads, .names_left = SEARCH_NAMES,
                             .found = share->in_step ? &share->held_links : NULL};
    search_in(&search, top.text, false);
    search_queued(&search);
    share->was_searched = share->in_step;
}

static void note_commands(struct leads *leads)
{
    for (const char *at = getenv("PATH") ?: "", *end; *at; at = end + (*end == ':')) {
        int len = (int)((end = strchrnul(at, ':')) - at);

        while (len && at[len - 1] == '/')
            len--;
        note(leads, LEAD_COMMANDS, path_printf("%.*s", len, at).text);
    }
}

static void trace_own_files(struct leads *leads)
{
    const struct share *share = leads->share;
    char path[PATH_MAX];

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
        resolve_path(share->shared_paths.items[i], path, note_way, leads);
}

void leads_find(struct leads *leads, struct share *share, const struct change_set *set)
{
    *leads = (struct leads){.share = share};
    search_links(leads, set);
    git_each_program(share, set, trace, leads);
    trace_own_files(leads);
    note_commands(leads);
}

void leads_release(struct leads *leads)
{
    for (size_t i = 0; i < ARRAY_SIZE(leads->noted); i++)
        tdestroy(leads->noted[i], free);
}
