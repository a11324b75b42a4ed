#include "helpers/import/tree.h"

#include <search.h>
#include <stdio.h>

#define LINKS_MAX 40
/* The bytes of path that links may add to the walks. One chain of them can add megabytes. */
#define DETOURS_FREE      (16 * MIB)
#define DETOURS_PER_ENTRY 256

/*
 * An opaque marker may come after the entries beside it, so it removes nothing. It notes its layer,
 * and the names beneath it that no layer since has touched are taken to be gone.
 */
struct node {
    struct pack_inode inode;
    uint32_t number;
    char *target;
    void *names; /* a tsearch tree of `struct name` */
    struct node *parent;
    struct node *next,
        *next_written;     /* by number; and of directories, by their names in the index */
    unsigned opaque_since; /* a layer, or 0 */
    unsigned floor;        /* the latest of those on the way here, as of the last visit */
};

struct name {
    const char *text;
    struct node *node; /* NULL in a whiteout */
    unsigned layer;    /* the last to touch it */
};

static const struct pack_inode implied = {.mode = S_IFDIR | 0755, .flags = PACK_IMPLIED};

static struct node top = {{.mode = S_IFDIR | 0755, .flags = PACK_IMPLIED}, .parent = &top};
static struct node *const root = &top;
static struct node *newest = &top, *last_written = &top;
static struct text strings, names;
static unsigned layer;
static uint64_t entries, detours;

/* Returns where it has put them, which fits the index. */
static uint32_t append(struct text *text, const void *bytes, size_t len)
{
    text_append(text, bytes, len);
    allocated(text->failed || text->len > UINT32_MAX ? NULL : text);
    return text->len - len;
}

static void count_entry(void)
{
    if (++entries > ENTRIES_MAX)
        refuse("it has more than %d entries", ENTRIES_MAX);
}

static struct node *node_new(const struct pack_inode *inode)
{
    struct node *node = allocated(calloc(1, sizeof *node));

    node->inode = *inode;
    node->number = newest->number + 1;
    newest->next = node;
    return newest = node;
}

static bool is_directory(const struct node *node)
{
    return node && S_ISDIR(node->inode.mode);
}

void tree_begin_layer(void)
{
    layer++;
}

void tree_hide_base(void)
{
    root->opaque_since = 1;
}

void tree_add_setting(enum pack_setting setting, const char *value)
{
    append(&strings, &(char){setting}, 1);
    append(&strings, value, strlen(value) + 1);
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(((const struct name *)a)->text, ((const struct name *)b)->text);
}

static struct node *enter(struct node *dir)
{
    dir->floor = MAX(dir->opaque_since, dir == root ? 0 : dir->parent->floor);
    return dir;
}

static struct name *find(const struct node *dir, const char *text)
{
    struct name **found = tfind(&(struct name){.text = text}, &dir->names, compare_names);

    return found ? *found : NULL;
}

/* NULL if there is none, or it is gone. */
static struct node *child(const struct node *dir, const char *text)
{
    const struct name *name = find(dir, text);

    return name && name->layer >= dir->floor ? name->node : NULL;
}

static struct node *attach(struct node *dir, const char *text, struct node *node)
{
    struct name *name = find(dir, text);

    if (!name) {
        name = allocated(calloc(1, sizeof *name));
        name->text = allocated(strdup(text));
        allocated(tsearch(name, &dir->names, compare_names));
    } else if (is_directory(node) && node != name->node) {
        node->opaque_since = layer; /* what it replaces hid the packs below, too */
    }
    if (is_directory(node))
        node->parent = dir;
    name->node = node;
    name->layer = layer;
    return node;
}

/* Takes the next name off `*rest`, passing over "." and spare slashes. False at the end. */
static bool next_name(const char **rest, char name[NAME_MAX + 1], const char *path)
{
    do {
        *rest += strspn(*rest, "/");

        size_t len = strcspn(*rest, "/");

        if (len > NAME_MAX)
            refuse("a name is longer than %d bytes: %s", NAME_MAX, path);
        *(char *)mempcpy(name, *rest, len) = '\0';
        *rest += len;
    } while (strcmp(name, ".") == 0);
    return *name;
}

/* Refuses "..", and returns how much of the path lies before its last name. */
static size_t split(const char *path, char last[NAME_MAX + 1])
{
    char name[NAME_MAX + 1];
    size_t len = 0;

    if (strlen(path) >= PATH_MAX)
        refuse("a path is longer than %d bytes: %s", PATH_MAX - 1, path);
    *last = '\0';
    for (const char *rest = path; next_name(&rest, name, path);) {
        if (strcmp(name, "..") == 0)
            refuse("the path %s has '..' in it, and could lead outside the root", path);
        memcpy(last, name, sizeof name);
        len = rest - path - strlen(name);
    }
    return len;
}

/* With `writing`, what is missing is made, and all on the way is touched. Or else it may be NULL.
 */
static struct node *walk(const char *path, size_t len, bool writing)
{
    char *way = allocated(strndup(path, len)), name[NAME_MAX + 1];
    struct node *dir = enter(root);
    unsigned links = 0;

    for (const char *rest = way; dir && next_name(&rest, name, path);) {
        bool up = strcmp(name, "..") == 0;
        struct node *next = up ? dir->parent : child(dir, name);

        if (next && next->target) {
            char *old = way;

            detours += next->inode.size + strlen(rest);
            if (detours > DETOURS_FREE + DETOURS_PER_ENTRY * entries)
                refuse("its paths go through too many long symbolic links, as %s does", path);
            if (++links > LINKS_MAX)
                refuse("the path %s goes through too many symbolic links", path);
            rest = way = allocated(asprintf(&way, "%s/%s", next->target, rest) < 0 ? NULL : way);
            free(old);
            dir = *way == '/' ? root : dir;
            continue;
        }
        if (next && !is_directory(next))
            refuse("the path %s goes through %s, which is not a directory", path, name);
        if (writing && !next)
            count_entry();
        if (writing && !up)
            next = attach(dir, name, next ?: node_new(&implied));
        dir = next ? enter(next) : NULL;
    }
    free(way);
    return dir;
}

struct spot tree_locate(const char *path)
{
    struct spot spot = {.path = path};

    count_entry();
    spot.dir = walk(path, split(path, spot.name), true);
    return spot;
}

uint32_t tree_put(const struct spot *spot, const struct pack_inode *inode, const char *target)
{
    struct node *node = *spot->name ? child(spot->dir, spot->name) : root;

    if (is_directory(node) && S_ISDIR(inode->mode))
        node->inode = *inode;
    else if (node == root)
        refuse("its root is not a directory");
    else
        node = node_new(inode);
    if (S_ISLNK(inode->mode))
        node->target = allocated(strdup(target));
    return (node == root ? root : attach(spot->dir, spot->name, node))->number;
}

void tree_link(const struct spot *spot, const char *first_path)
{
    char name[NAME_MAX + 1];
    struct node *dir = walk(first_path, split(first_path, name), false);
    struct node *node = dir ? child(dir, name) : NULL;

    if (!node || is_directory(node) || !*spot->name)
        refuse("%s is a hard link to %s, which is no file of the archive", spot->path, first_path);
    attach(spot->dir, spot->name, node);
}

void tree_white_out(const struct spot *spot)
{
    const struct name *found = find(spot->dir, spot->name);

    if (!found || found->layer != layer)
        attach(spot->dir, spot->name, NULL);
    else if (is_directory(found->node))
        found->node->opaque_since = layer;
}

void tree_make_opaque(const struct spot *spot)
{
    spot->dir->opaque_since = layer;
}

static uint32_t add_string(const char *text)
{
    return append(&strings, text, strlen(text) + 1);
}

static void write_name(const void *slot, VISIT visit, void *context)
{
    const struct name *name = *(struct name *const *)slot;
    struct node *dir = context, *node = name->node;

    /* Under an opaque directory there is nothing for a whiteout to hide. */
    if ((visit != postorder && visit != leaf) || name->layer < dir->floor || (!node && dir->floor))
        return;
    append(&names, &(struct pack_name){add_string(name->text), node ? node->number : PACK_NONE},
           sizeof(struct pack_name));
    dir->inode.name_count++;
    if (node && !node->inode.nlink++ && node->target)
        node->inode.target = add_string(node->target);
    if (is_directory(node)) {
        dir->inode.nlink++;
        last_written->next_written = node;
        last_written = node;
    }
}

void tree_write_index(void)
{
    struct pack_header header = {PACK_MAGIC, PACK_VERSION, .inode_count = newest->number + 1};
    struct text inodes = {0};

    add_string(""); /* ends the settings */
    root->inode.nlink = 1;
    for (struct node *dir = root; dir; dir = dir->next_written) {
        dir->inode.nlink++;
        dir->inode.flags |= dir->opaque_since ? PACK_OPAQUE : 0;
        dir->inode.first_name = names.len / sizeof(struct pack_name);
        twalk_r(dir->names, write_name, enter(dir));
    }
    for (const struct node *node = root; node; node = node->next) {
        if (S_ISREG(node->inode.mode) && node->inode.nlink)
            header.bytes += node->inode.size;
        else if (S_ISREG(node->inode.mode))
            parser_tell(IMPORT_DROP, node->number, NULL, 0);
        append(&inodes, &node->inode, sizeof node->inode);
    }
    header.name_count = names.len / sizeof(struct pack_name);
    header.strings_len = strings.len;

    uint64_t size = sizeof header + inodes.len + names.len + strings.len;

    parser_tell(IMPORT_FILE, INDEX_FILE, &size, sizeof size);
    parser_write(0, &header, sizeof header);
    parser_write(sizeof header, inodes.data, inodes.len);
    parser_write(sizeof header + inodes.len, names.data, names.len);
    parser_write(size - strings.len, strings.data, strings.len);
}
