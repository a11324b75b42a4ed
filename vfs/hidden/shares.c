#include "vfs/hidden/shares.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>

#include "base/heap.h"

struct list shares;

int shares_add(struct node *top, const struct host_mount *mount)
{
    struct share *share = heap_new(struct share);

    if (!share)
        return -ENOMEM;
    share->node = top;
    share->top = host_get(top->host);
    share->secrets = mount->secrets;
    share->system = mount->system;
    share->host_path = strcmp(mount->host_path, "/") == 0 ? "" : mount->host_path;
    share->len = strlen(share->host_path);

    bool in_place = mount->system && strcmp(mount->host_path, mount->guest_path) == 0;

    share->root_len = in_place ? 0 : share->len;
    share->guest_path = in_place || !mount->guest_path[1] ? "" : mount->guest_path;
    inode_get(&top->inode);
    share->top->share = share;
    list_append(&shares, &share->link);
    return 0;
}

static bool holds(const struct share *share, const char *path)
{
    return strncmp(path, share->host_path, share->len) == 0 &&
           (!path[share->len] || path[share->len] == '/');
}

const struct share *share_holding(const char *path)
{
    const struct share *innermost = NULL;

    list_for_each(share, &shares, struct share, link)
        if (share->top->fd >= 0 && holds(share, path) &&
            (!innermost || share->len > innermost->len))
            innermost = share;
    return innermost;
}

int host_path_of(const struct host_file *file, const char *name, struct host_path *out)
{
    char *end = out->buffer + sizeof out->buffer - 1;

    *end = '\0';
    out->text =
        host_prepend_path(out->buffer, name ? prepend_name(out->buffer, end, name) : end, &file);
    if (!(out->share = file->share))
        return -ENOENT;
    if (!out->text || end - out->text >= PATH_MAX ||
        !(out->text = prepend(out->buffer, out->text, out->share->host_path)))
        return -ENAMETOOLONG;
    out->len = end - out->text;
    return 0;
}

/* The bytes are the first of characters that fold to ASCII, or to nothing. */
static bool may_be_other_spelling(const char *name)
{
    const char *tilde = strchr(name, '~');

    return (tilde && isdigit((uint8_t)tilde[1])) || strchr(". ", name[strlen(name) - 1]) ||
           strpbrk(name, "\xe2\xef") || strstr(name, "\xc5\xbf") || strstr(name, "\xc3\x9f") ||
           strstr(name, "\xe1\xba\x9e") || strstr(name, "\xc2\xad");
}

static int stop_at_name(void *wanted, const char *name, ino_t ino, unsigned char type)
{
    return strcasecmp(name, wanted) == 0 ? -EEXIST : 0;
}

/* Is there a file under this name in the other case too? If not, the host takes names as they are.
 */
static bool may_fold_names(struct host_file *dir, const char *name)
{
    char flipped[NAME_MAX + 1] = "";

    for (size_t i = 0; name[i] && i < NAME_MAX; i++)
        flipped[i] = (char)(isalpha((uint8_t)name[i]) ? name[i] ^ ' ' : name[i]);
    return strcmp(flipped, name) != 0 && host_probe(dir, flipped, NULL) != -ENOENT;
}

bool is_other_spelling(struct host_file *dir, const char *name)
{
    return may_be_other_spelling(name) && may_fold_names(dir, name) &&
           host_list(dir, stop_at_name, (void *)name) != -EEXIST;
}

static struct shared_path seen_from(const struct share *share, const char *text, size_t len)
{
    return (struct shared_path){text, len, share->root_len, share->guest_path};
}

/* `--hide lib` is not about /usr/lib, without which nothing would run. */
static bool is_systems_own(const struct share *share, const struct shared_path *path)
{
    const char *inside = path->text + path->root_len, *end = path->text + path->len;
    const char *second = memchr(inside + 1, '/', end - inside - 1);

    return share->system && (!second || !memchr(second + 1, '/', end - second - 1));
}

static bool hides(const struct share *share, const struct shared_path *path, bool is_directory)
{
    struct globs hide = share->secrets->hide;
    bool whole_only = is_directory && is_systems_own(share, path);

    for (size_t i = 0; i < hide.count; i++)
        if ((!whole_only || *hide.items[i] == '/') &&
            globs_match((struct globs){&hide.items[i], 1}, path))
            return true;
    return false;
}

enum secrecy secrecy_as_asked(const struct host_path *path, bool is_directory)
{
    const struct secrets *secrets = path->share->secrets;
    enum secrecy secrecy = SECRECY_NONE;

    if (likely(!secrets->hide.count && !secrets->show.count))
        return SECRECY_NONE;
    list_for_each(share, &shares, struct share, link) {
        struct shared_path part = seen_from(share, path->text, share->root_len);

        /* An image's paths are not the host's. */
        if (!holds(share, path->text) || (share->top->fd < 0 && share != path->share))
            continue;
        while (shared_path_descend(&part)) {
            if (globs_match(secrets->show, &part))
                return SECRECY_SHOWN;
            if (hides(share, &part, is_directory || part.len < path->len))
                secrecy = SECRECY_HIDDEN;
        }
    }
    return secrecy;
}

enum secrecy secrecy_of_top(const struct share *share)
{
    bool is_directory = S_ISDIR(share->top->type);
    struct shared_path seen = seen_from(share, share->host_path, share->len);

    if (share->system && !is_directory)
        return secrecy_by_default(SECRECY_SYSTEM, &seen, false);
    /* A tool's share may itself be a dependency tree, as ~/.rustup is. */
    if (share->system)
        return secrecy_by_default(SECRECY_NONE, &seen, true) == SECRECY_INSTALLED
                   ? SECRECY_INSTALLED
                   : SECRECY_SYSTEM;
    return is_directory ? secrecy_of_share(share->host_path) : SECRECY_PUBLIC;
}

enum secrecy secrecy_by_name(const struct host_path *path, enum secrecy parent, bool is_directory)
{
    struct shared_path seen = seen_from(path->share, path->text, path->len);
    enum secrecy secrecy = secrecy_by_default(parent, &seen, is_directory);

    /* What the user shares is their own work, even if another share has it under "vendor". */
    if (is_directory && (secrecy == SECRECY_INSTALLED || secrecy == SECRECY_PUBLIC))
        list_for_each(share, &shares, struct share, link)
            if (!share->system && share->len == path->len && holds(share, path->text))
                return secrecy_of_top(share);
    return secrecy;
}

bool leads_to_shown(const struct host_path *path)
{
    struct shared_path seen = seen_from(path->share, path->text, path->len);

    return globs_pass_through(path->share->secrets->show, &seen);
}
