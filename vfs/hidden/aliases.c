#include "vfs/hidden/aliases.h"

#include <dirent.h>
#include <errno.h>
#include <string.h>

#include "base/hash.h"
#include "base/heap.h"

/* How many names are looked at: in the user's shares, and around a file of the system's. */
#define QUICK_SEARCH_MAX  1000
#define SEARCH_MAX        1000000
#define SYSTEM_SEARCH_MAX 500
/* A program's own directory among the system's is this deep: /usr/src/app. */
#define PROGRAM_DEPTH 2
#define LINKS_MAX     40

/* Only a hash is kept. It is keyed, and a collision would hide one file too many. */
struct mark {
    struct hash_node node;
    enum alias alias;
};

static struct hash_table by_path, by_number, searched;
uint64_t aliases_found;

static int set_mark(struct hash_table *table, uint64_t hash, enum alias alias)
{
    struct mark *mark = hash_lookup(table, hash, struct mark, node);

    if (!mark) {
        if (!(mark = heap_new(struct mark)))
            return -ENOMEM;
        hash_insert(table, &mark->node, hash);
    }
    aliases_found += alias > mark->alias;
    mark->alias = MAX(mark->alias, alias);
    return 0;
}

static enum alias get_mark(const struct hash_table *table, uint64_t hash)
{
    const struct mark *mark = hash_lookup(table, hash, struct mark, node);

    return mark ? mark->alias : ALIAS_NONE;
}

enum alias alias_by_path(const struct host_path *path)
{
    struct shared_path part = {.text = path->text, .len = path->share->len};
    enum alias alias = ALIAS_NONE;

    while (by_path.count && shared_path_descend(&part)) {
        enum alias found = get_mark(&by_path, hash_bytes(part.text, part.len, 0));

        if (found != ALIAS_SUSPECT || part.len == path->len)
            alias = MAX(alias, found);
    }
    return alias;
}

enum alias alias_by_number(dev_t dev, ino_t ino)
{
    return by_number.count ? get_mark(&by_number, hash_bytes(&ino, sizeof ino, dev)) : ALIAS_NONE;
}

enum alias alias_for(enum secrecy asked, enum secrecy by_name)
{
    if (asked != SECRECY_NONE)
        return asked == SECRECY_HIDDEN ? ALIAS_ASKED : ALIAS_NONE;
    return by_name == SECRECY_HIDDEN    ? ALIAS_HIDDEN
           : by_name == SECRECY_SUSPECT ? ALIAS_SUSPECT
                                        : ALIAS_NONE;
}

/* Of memory or descriptors. Any other error means that the guest could not get there either. */
static bool is_shortage(int error)
{
    return error == -ENOMEM || error == -ENFILE;
}

/* A resolution, as the host would make it. Outside the shares it can only go by the names. */
struct resolution {
    char path[PATH_MAX], rest[PATH_MAX];
    size_t len;
};

/* Yields NULL if nothing is there, or it is in no share. */
static int find_by_path(char *path, struct host_file **out)
{
    const struct share *share = share_holding(path);
    int error = 0;

    *out = share ? host_get(share->top) : NULL;
    if (!share)
        return 0;
    for (char *at = path + share->len, *end; *out && *at; at = end) {
        struct host_file *dir = TAKE(*out);
        char after = *(end = strchrnul(at + 1, '/'));

        *end = '\0';
        error = S_ISDIR(dir->type) ? host_lookup(dir, at + 1, out, NULL) : 0;
        *end = after;
        host_put(dir);
    }
    return is_shortage(error) ? error : 0;
}

/* Puts the target of the link that has been reached in front of `rest`. */
static bool enter_link(struct resolution *at, struct host_file *link, const char *rest)
{
    char target[PATH_MAX];
    long len = host_readlink(link, target, sizeof target);

    if (len <= 0 || len + strlen(rest) + 2 > sizeof target)
        return false;
    stpcpy(stpcpy(target + len, "/"), rest);
    memcpy(at->rest, target, strlen(target) + 1);
    at->len = *target == '/' ? 0 : strrchr(at->path, '/') - at->path;
    at->path[at->len] = '\0';
    return true;
}

static bool step(struct resolution *at, const char *name)
{
    if (strcmp(name, "..") == 0) {
        at->len = at->len ? strrchr(at->path, '/') - at->path : 0;
    } else if (*name && strcmp(name, ".") != 0) {
        if (at->len + strlen(name) + 2 > sizeof at->path)
            return false;
        at->len = stpcpy(stpcpy(at->path + at->len, "/"), name) - at->path;
    }
    at->path[at->len] = '\0';
    return true;
}

/*
 * 0, a shortage, or -ELOOP if it leads nowhere. What it leads to need not exist yet; if it does,
 * it is left in `*file`, which the caller must put in any case.
 */
static int resolve(struct host_file *link, struct resolution *at, struct host_file **file)
{
    struct host_path path;
    char *rest = NULL;

    if (host_path_of(link, NULL, &path) || path.len >= sizeof at->path)
        return -ELOOP;
    memcpy(at->path, path.text, path.len + 1);
    *file = host_get(link);
    for (int links = 0;;) {
        if (*file && S_ISLNK((*file)->type)) {
            if (++links > LINKS_MAX || !enter_link(at, *file, rest ?: ""))
                return -ELOOP;
            rest = at->rest;
        }
        if (!rest)
            return 0;
        if (!step(at, strsep(&rest, "/")))
            return -ELOOP;
        host_put(TAKE(*file));

        int error = find_by_path(at->path, file);

        if (error)
            return error;
    }
}

int aliases_note(struct host_file *file, bool hard_linked, enum alias alias)
{
    if (alias == ALIAS_NONE || (!S_ISLNK(file->type) && !hard_linked))
        return 0;
    if (!S_ISLNK(file->type))
        return set_mark(&by_number, hash_bytes(&file->ino, sizeof file->ino, file->dev), alias);

    AUTO_HOST struct host_file *end = NULL;
    struct resolution target = {0};
    int error = resolve(file, &target, &end);

    if (error)
        return error == -ELOOP ? 0 : error;
    return set_mark(&by_path, hash_bytes(target.path, target.len, 0), alias);
}

/* A directory that is yet to be searched. */
struct pending {
    struct list link;
    struct host_file *dir;
    enum secrecy secrecy;
    bool by_link; /* `path` is not its own, but goes through a link such as .config */
    const struct share *share;
    size_t len;
    char path[];
};

struct search {
    struct list queue;
    const struct pending *current;
    size_t seen, most;
    struct host_path path; /* of the name in hand */
};

static int enqueue(struct search *search, struct host_file *dir, enum secrecy secrecy, bool by_link)
{
    if (secrecy != SECRECY_NONE && secrecy != SECRECY_HIDDEN && secrecy != SECRECY_SYSTEM)
        return 0;

    struct pending *pending = heap_alloc(sizeof *pending + search->path.len + 1);

    if (!pending)
        return -ENOMEM;
    *pending = (struct pending){{0},     host_get(dir),      secrecy,
                                by_link, search->path.share, search->path.len};
    memcpy(pending->path, search->path.text, search->path.len);
    list_append(&search->queue, &pending->link);
    return 0;
}

/* With `.docker -> dotfiles/docker`, it is dotfiles/docker/config.json that must be hidden. */
static int search_through(struct search *search, struct host_file *link)
{
    AUTO_HOST struct host_file *end = NULL;
    int error = resolve(link, &(struct resolution){0}, &end);

    if (error || !end || !S_ISDIR(end->type))
        return is_shortage(error) ? error : 0;
    return enqueue(search, end, secrecy_by_name(&search->path, search->current->secrecy, true),
                   true);
}

static int consider(struct search *search, struct host_file *file, const struct stat *st,
                    enum secrecy secrecy, enum alias alias)
{
    bool by_link = search->current->by_link;
    struct host_path own;
    int error = by_link && alias != ALIAS_NONE && host_path_of(file, NULL, &own) == 0
                    ? set_mark(&by_path, hash_bytes(own.text, own.len, 0), alias)
                    : 0;

    if (error || S_ISDIR(file->type))
        return error ?: enqueue(search, file, secrecy, by_link);
    if (alias == ALIAS_NONE)
        return by_link || !S_ISLNK(file->type) ? 0 : search_through(search, file);
    return aliases_note(file, st->st_nlink > 1, alias);
}

static int visit(void *context, const char *name, ino_t ino, unsigned char type)
{
    struct search *search = context;
    const struct pending *dir = search->current;
    struct host_path *path = &search->path;

    if (++search->seen > search->most)
        return -E2BIG;
    if (dir->len + strlen(name) + 2 > sizeof path->buffer)
        return 0;
    path->len = stpcpy(stpcpy(path->text + dir->len, "/"), name) - path->text;

    enum secrecy secrecy = secrecy_by_name(path, dir->secrecy, type == DT_DIR);
    enum alias alias = alias_for(secrecy_as_asked(path, type == DT_DIR), secrecy);

    if (type != DT_DIR && alias == ALIAS_NONE && (type != DT_LNK || *name != '.'))
        return 0;

    AUTO_HOST struct host_file *file = NULL;
    struct stat st;
    int error = host_lookup(dir->dir, name, &file, &st);

    if (!error && file)
        error = consider(search, file, &st, secrecy, alias);
    return is_shortage(error) ? error : 0;
}

static int search_add(struct search *search, struct host_file *top, enum secrecy secrecy)
{
    return host_path_of(top, NULL, &search->path) ? 0 : enqueue(search, top, secrecy, false);
}

static void search_drop_first(struct search *search)
{
    struct pending *dir = list_first(&search->queue, struct pending, link);

    list_remove(&dir->link);
    host_put(dir->dir);
    heap_free(dir);
}

static void search_release(struct search *search)
{
    while (!list_empty(&search->queue))
        search_drop_first(search);
}

/* Until it has seen about that many names. After an error, it can go on from where it was. */
static int search_run(struct search *search, size_t names)
{
    while (search->seen < names && !list_empty(&search->queue)) {
        const struct pending *dir = list_first(&search->queue, struct pending, link);

        search->current = dir;
        search->path.share = dir->share;
        search->path.text = memcpy(search->path.buffer, dir->path, dir->len);

        int error = host_list(dir->dir, visit, search);

        if (is_shortage(error))
            return error;
        search_drop_first(search);
    }
    if (search->seen >= search->most)
        search_release(search);
    return 0;
}

int aliases_search(bool thoroughly)
{
    static struct search search = {.most = SEARCH_MAX};

    if (!search.seen && list_empty(&search.queue)) {
        list_for_each(share, &shares, struct share, link) {
            if (!share->system && S_ISDIR(share->top->type) &&
                search_add(&search, share->top, secrecy_of_top(share))) {
                search_release(&search);
                return -ENOMEM;
            }
        }
        search.seen++;
    }
    return search_run(&search, thoroughly ? SEARCH_MAX : QUICK_SEARCH_MAX);
}

int aliases_search_around(struct host_file *file)
{
    size_t depth = 0;
    const struct host_file *top = file;

    for (; top->parent; top = top->parent)
        depth++;

    /* A root's top is one above /usr. */
    size_t wanted = PROGRAM_DEPTH + (top->share->root_len || !top->share->len);

    if (depth <= wanted)
        return 0;
    for (; depth > wanted; depth--)
        file = file->parent;

    CLEANUP(search_release) struct search search = {.most = SYSTEM_SEARCH_MAX};
    uint64_t key = hash_bytes(&file->ino, sizeof file->ino, file->dev);

    if (hash_find(&searched, key, NULL))
        return 0;
    return search_add(&search, file, SECRECY_SYSTEM)
               ?: search_run(&search, SYSTEM_SEARCH_MAX) ?: set_mark(&searched, key, ALIAS_NONE);
}
