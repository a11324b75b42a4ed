#include "helpers/import/tree.h"

#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "helpers/import/parser.h"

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
    unsigned opaque_since; /* a layer, or 0 */
    unsigned floor;        /* the latest of those on the way here, as of the last visit */
};

struct name {
    const char *text;
    struct node *node; /* NULL in a whiteout */
    unsigned layer;    /* the last to touch it */
};

/* Bytes that grow, with offsets that fit the index. */
struct table {
    char *bytes;
    size_t len, capacity;
};

static const struct pack_inode implied = {.mode = S_IFDIR | 0755, .flags = PACK_IMPLIED};

static struct table nodes, strings, names; /* `nodes` holds pointers, by number */
static struct node *root;
static unsigned layer;
static uint64_t entries, detours;

static uint32_t append(struct table *table, const void *bytes, size_t len)
{
    if (table->len + len > table->capacity) {
        table->capacity = 2 * (table->len + len);
        table->bytes =
            allocated(table->capacity < UINT32_MAX ? realloc(table->bytes, table->capacity) : NULL);
    }
    memcpy(table->bytes + table->len, bytes, len);
    return (table->len += len) - len;
}

static struct node *node_at(const struct table *table, size_t index)
{
    return ((struct node **)table->bytes)[index];
}

static size_t node_count(const struct table *table)
{
    return table->len / sizeof(struct node *);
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
    node->number = append(&nodes, &node, sizeof node) / sizeof node;
    return node;
}

static bool is_directory(const struct node *node)
{
    return node && S_ISDIR(node->inode.mode);
}

void tree_init(void)
{
    root = node_new(&implied);
    root->parent = root;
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

/* The directories in the order that they are written, and the one whose turn it is. */
struct writing {
    struct table queue;
    struct node *dir;
};

static uint32_t add_string(const char *text)
{
    return append(&strings, text, strlen(text) + 1);
}

static void write_name(const void *slot, VISIT visit, void *context)
{
    const struct name *name = *(struct name *const *)slot;
    struct writing *writing = context;
    struct node *dir = writing->dir, *node = name->node;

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
        append(&writing->queue, &node, sizeof node);
    }
}

static void write_names(void)
{
    struct writing writing = {0};

    root->inode.nlink = 1;
    append(&writing.queue, &root, sizeof root);
    for (size_t i = 0; i < node_count(&writing.queue); i++) {
        struct node *dir = writing.dir = enter(node_at(&writing.queue, i));

        dir->inode.nlink++;
        dir->inode.flags |= dir->opaque_since ? PACK_OPAQUE : 0;
        dir->inode.first_name = names.len / sizeof(struct pack_name);
        twalk_r(dir->names, write_name, &writing);
    }
    free(writing.queue.bytes);
}

void tree_write_index(void)
{
    struct pack_header header = {.magic = PACK_MAGIC, .version = PACK_VERSION};
    struct table index = {0};

    add_string(""); /* ends the settings */
    write_names();
    append(&index, &header, sizeof header);
    for (size_t i = 0; i < node_count(&nodes); i++) {
        const struct pack_inode *inode = &node_at(&nodes, i)->inode;

        if (S_ISREG(inode->mode) && inode->nlink)
            header.bytes += inode->size;
        else if (S_ISREG(inode->mode))
            parser_drop_file(i);
        append(&index, inode, sizeof *inode);
    }
    header.inode_count = node_count(&nodes);
    header.name_count = names.len / sizeof(struct pack_name);
    header.strings_len = strings.len;
    memcpy(index.bytes, &header, sizeof header);

    parser_begin_file(INDEX_FILE, index.len + names.len + strings.len);
    parser_write(0, index.bytes, index.len);
    parser_write(index.len, names.bytes, names.len);
    parser_write(index.len + names.len, strings.bytes, strings.len);
}
