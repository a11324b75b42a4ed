/* Who an operation runs as, and where. Names are looked up in the sandbox's own account files. */
#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "base/heap.h"
#include "sentry/control/live/operation.h"
#include "sentry/task/capability.h"
#include "vfs/core/fd_table.h"
#include "vfs/core/mount.h"
#include "vfs/core/path.h"

#define ACCOUNTS_MAX MIB
#define NO_ID        ((id_t)-1)

/* The columns of /etc/passwd; /etc/group has the first three, and then its members. */
enum {
    COLUMN_NAME,
    COLUMN_ID = 2,
    COLUMN_GROUP,
    COLUMN_MEMBERS = COLUMN_GROUP,
    COLUMN_HOME = 5,
    COLUMN_COUNT
};

static id_t parse_id(const char *text)
{
    unsigned long id = *text && !text[strspn(text, "0123456789")] ? strtoul(text, NULL, 10) : NO_ID;
    return (id_t)MIN(id, NO_ID);
}

/* NULL unless it is a regular file that can be read at once. */
static char *read_accounts(const char *path)
{
    AUTO_PATH struct path found = {0};
    AUTO_FILE struct file *file = NULL;

    if (path_lookup(FROM_CWD, path, 0, &found) || !S_ISREG(path_inode(found)->mode) ||
        dentry_open(found, O_RDONLY | O_NONBLOCK, &file))
        return NULL;
    size_t size = MIN((size_t)file_inode(file)->size, ACCOUNTS_MAX);
    char *text = heap_alloc(size + 1);
    struct io to = io_local(text, size);
    while (text && to.left && file_read(file, &to, NULL) > 0)
        continue;
    return text;
}

/* Splits the next line that has an id. */
static bool next_account(char **accounts, const char *columns[COLUMN_COUNT])
{
    for (char *line; (line = strsep(accounts, "\n"));) {
        for (int i = 0; i < COLUMN_COUNT; i++)
            columns[i] = strsep(&line, ":") ?: "";
        if (parse_id(columns[COLUMN_ID]) != NO_ID)
            return true;
    }
    return false;
}

/* Splits the first line whose name or id is `wanted`. */
static bool find_account(char *accounts, const char *wanted, const char *columns[COLUMN_COUNT])
{
    id_t id = parse_id(wanted);

    while (next_account(&accounts, columns))
        if (id == NO_ID ? !strcmp(columns[COLUMN_NAME], wanted)
                        : id == parse_id(columns[COLUMN_ID]))
            return true;
    return false;
}

static bool is_member(const char *members, const char *name)
{
    for (size_t len; *members; members += len + (members[len] == ',')) {
        len = strcspn(members, ",");
        if (len == strlen(name) && memcmp(members, name, len) == 0)
            return true;
    }
    return false;
}

/* As in Docker: the user's own group and those that list that name. `ids` is of gid_t. */
static void list_groups(const char *name, gid_t own, struct text *ids)
{
    AUTO_FREE char *groups = read_accounts("/etc/group");
    const char *columns[COLUMN_COUNT];

    text_append(ids, &own, sizeof own);
    for (char *rest = groups; next_account(&rest, columns);) {
        gid_t id = parse_id(columns[COLUMN_ID]);

        if (id != own && is_member(columns[COLUMN_MEMBERS], name))
            text_append(ids, &id, sizeof id);
    }
    groups_sort((gid_t *)ids->data, ids->len / sizeof own);
}

static int refuse(struct live_op *op, int error, const char *problem, const char *object)
{
    fields_add_number(&op->reply, "errno", -error);
    text_printf(&op->reply, "message=%s %s", problem, object);
    text_append(&op->reply, "", 1);
    return error;
}

/* As in Docker, an unlisted number is a user in group 0. */
static int resolve_user(struct live_op *op, const char *given, uid_t *uid, gid_t *gid,
                        struct text *home, struct text *memberships)
{
    AUTO_FREE char *name = heap_strdup(given);
    AUTO_FREE char *users = read_accounts("/etc/passwd");
    const char *columns[COLUMN_COUNT];
    char *group = name;

    if (!strsep(&group, ":"))
        return -ENOMEM;
    bool listed = find_account(users, name, columns);
    *uid = parse_id(listed ? columns[COLUMN_ID] : name);
    *gid = listed ? parse_id(columns[COLUMN_GROUP]) : 0;
    if (*uid == NO_ID)
        return refuse(op, -EINVAL, "there is no user", name);
    text_printf(home, "%s", listed ? columns[COLUMN_HOME] : "/");
    op->home = home->data;
    if (listed && !group)
        list_groups(columns[COLUMN_NAME], *gid, memberships);
    if (memberships->len > NGROUPS_MAX * sizeof *gid)
        return refuse(op, -EINVAL, "there are too many groups for", name);

    if (group && (*gid = parse_id(group)) == NO_ID) {
        AUTO_FREE char *groups = read_accounts("/etc/group");
        *gid = find_account(groups, group, columns) ? parse_id(columns[COLUMN_ID]) : NO_ID;
    }
    return *gid == NO_ID ? refuse(op, -EINVAL, "there is no group", group ?: "for that user") : 0;
}

static int set_cred(struct live_op *op, uid_t uid, gid_t gid, const struct text *memberships)
{
    struct fields request = fields_of(&op->request);
    struct cred *plain = op_text(op, "user") ? cred_new(uid, gid) : cred_from_launch(op->launch);
    size_t count = 0, listed = memberships->len / sizeof gid;

    fields_for_each(group, request, "group")
        count++;
    struct cred *cred = plain && !memberships->failed ? cred_copy(plain, count ?: listed ?: plain->group_count) : NULL;
    cred_put(plain);
    if (!cred)
        return -ENOMEM;
    cred_put(caller->cred);
    caller->cred = cred;
    if (listed && !count)
        memcpy(cred->groups, memberships->data, memberships->len);

    count = 0;
    fields_for_each(group, request, "group")
        if ((cred->groups[count++] = parse_id(group)) == NO_ID)
            return refuse(op, -EINVAL, "a supplementary group must be a number, not", group);
    return 0;
}

/* A relative `cwd` starts from the sandbox's own. If that is gone, operations start in the root. */
static int enter_directory(struct live_op *op)
{
    const char *wanted = op_text(op, "cwd");
    const char *steps[] = {launch_text(op->launch, op->launch->workdir), wanted};

    for (size_t i = 0; i < ARRAY_SIZE(steps) && steps[i]; i++) {
        AUTO_PATH struct path found = {0};
        int error = path_lookup(FROM_CWD, steps[i], PATH_DIRECTORY, &found);
        if (error && steps[i] == wanted)
            return refuse(op, -EINVAL, "there is no directory", wanted);
        if (!error)
            fs_context_set(&caller->fs->cwd, found);
    }
    return 0;
}

int op_assume_identity(struct live_op *op, struct text *home)
{
    const char *user = op_text(op, "user");
    uid_t uid = op->launch->uid;
    gid_t gid = op->launch->gid;
    AUTO_TEXT struct text memberships = {0};

    caller->cred = cred_new(0, 0);
    caller->fds = fd_table_new();
    caller->fs = fs_context_copy(&(struct fs_context){
        .root = mount_root(),
        .cwd = mount_root(),
        .umask = op_number(op, "umask", op->launch->umask) & ACCESSPERMS,
    });
    if (!caller->cred || !caller->fds || !caller->fs)
        return -ENOMEM;
    int error = user ? resolve_user(op, user, &uid, &gid, home, &memberships) : 0;
    return error ?: enter_directory(op) ?: set_cred(op, uid, gid, &memberships);
}
