/*
 * A program that was given the authority with a store may write both to a file that will be saved.
 * Once that is closed the authority is cut out of it, and it is a store like any other.
 */
#include <errno.h>

#include "base/heap.h"
#include "sentry/trust/certificates.h"
#include "sentry/trust/stores.h"
#include "vfs/core/freeze.h"
#include "vfs/core/mount.h"
#include "vfs/overlay/regular.h"

struct copy {
    struct close_hook hook;
    struct call cleaning;
    struct path path;
};

/* An archive, a patch or a script may have a length or a checksum for what it holds. */
static bool begins_as_bundle(const struct text *head)
{
    if (!pem_has_certificate(head->data, head->len))
        return false;

    const char *start = head->data + strspn(head->data, " \t\r\n");

    return start[0] == '#' ? start[1] != '!'
                           : strncmp(start, "-----BEGIN ", strlen("-----BEGIN ")) == 0;
}

/* Most files are ruled out by their first page. */
static int read_if_bundle(struct dentry *dentry, struct text *out)
{
    AUTO_TEXT struct text head = {0};
    size_t size = dentry->inode->size;

    if (size < strlen(trust_added) || size > STORE_MAX || !dentry->inode->nlink)
        return 0;

    int error = store_read(dentry, STORE_HEAD_BYTES, &head);

    if (error || !begins_as_bundle(&head))
        return error;
    return store_read(dentry, size, out);
}

static void cut_added(struct text *text)
{
    size_t len = strlen(trust_added);
    char *to = text->data, *from = text->data, *end = text->data + text->len;

    for (char *found; (found = memmem(from, end - from, trust_added, len)); from = found + len)
        to = (char *)memmove(to, from, found - from) + (found - from);
    memmove(to, from, end - from);
    text->len -= from - to;
}

static int clean(struct path path)
{
    AUTO_TEXT struct text text = {0};
    AUTO_FILE struct file *file = NULL;
    int error = inode_await_thaw(path_inode(path)) ?: read_if_bundle(path.dentry, &text);
    size_t size = text.len;

    if (error || !size || strlen(text.data) != size)
        return error;
    cut_added(&text);
    if (text.len == size || (error = regular_open(path.dentry, O_WRONLY, &file)))
        return error;
    store_remember(path);

    struct io from = io_local(text.data, text.len);
    long written = file_write(file, &from, NULL);

    if (written != (long)text.len)
        return (int)MIN(written, 0);
    return regular_truncate(path.dentry, written, true);
}

static void copy_free(struct copy *copy)
{
    call_end(&copy->cleaning);
    path_put(&copy->path);
    heap_free(copy);
}

static int attempt_cleaning(struct call *call)
{
    struct copy *copy = container_of(call, struct copy, cleaning);
    struct caller *closer = TAKE(caller); /* whose limits have no bearing on this */
    int error = clean(copy->path);

    caller = closer;
    if (call_is_wait(error))
        return error;
    copy_free(copy);
    return -EDONE;
}

static void closed(struct close_hook *hook)
{
    struct copy *copy = container_of(hook, struct copy, hook);

    if (path_inode(copy->path)->writers > 1) /* the last of them sees to it */
        copy_free(copy);
    else
        call_run(&copy->cleaning, attempt_cleaning);
}

int copies_watch(struct file *file)
{
    if (!dentry_node(file->dentry)->writeback)
        return 0;

    struct copy *copy = heap_new(struct copy);

    if (!copy)
        return -ENOMEM;
    copy->hook.closed = closed;
    copy->path = path_get(file_path(file));
    list_append(&file->close_hooks, &copy->hook.link);
    return 0;
}
