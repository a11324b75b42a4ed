/* What a task's path lookups depend on besides the path. Its stub looks for memos under this. */
#include "sentry/task/task.h"
#include "vfs/core/dentry.h"

struct memo_place place_of(const struct dentry *dir)
{
    return (struct memo_place){dentry_inode(dir)->dev, dentry_inode(dir)->ino};
}

void memo_update_view(struct task *t)
{
    const struct cred *cred = t->caller.cred;
    const uint64_t who[] = {cred->uid,           cred->gid,           cred->fsuid,     cred->fsgid,
                            cred->cap_effective, cred->cap_permitted, cred->securebits};
    uint64_t digest =
        hash_bytes(cred->groups, cred->group_count * sizeof(gid_t), hash_bytes(who, sizeof who, 0));
    struct memo_place root = place_of(t->caller.fs->root.dentry);
    t->view = (struct memo_view){hash_bytes(&root, sizeof root, digest),
                                 place_of(t->caller.fs->cwd.dentry)};
    t->host->mailbox->view = t->view;
}

void memo_update_views(const struct fs_context *fs)
{
    if (fs->refs == 1) {
        memo_update_view(current_task());
        return;
    }
    list_for_each(process, &all_processes, struct process, link) {
        list_for_each(t, &process->tasks, struct task, link) {
            if (t->caller.fs == fs)
                memo_update_view(t);
        }
    }
}
