/* What a task's path lookups depend on besides the path. Its stub looks for memos under this. */
#include "sentry/task/task.h"
#include "vfs/core/dentry.h"
#include "vfs/core/mount.h"

static uint64_t with_place(uint64_t digest, struct path dir)
{
    const uint64_t place[] = {dir.mount->id, dentry_inode(dir.dentry)->dev,
                              dentry_inode(dir.dentry)->ino};
    return hash_bytes(place, sizeof place, digest);
}

void memo_update_view(struct task *t)
{
    const struct cred *cred = t->caller.cred;
    const uint64_t who[] = {cred->uid,           cred->gid,           cred->fsuid,     cred->fsgid,
                            cred->cap_effective, cred->cap_permitted, cred->securebits};
    uint64_t digest =
        hash_bytes(cred->groups, cred->group_count * sizeof(gid_t), hash_bytes(who, sizeof who, 0));
    t->view.absolute = with_place(digest, t->caller.fs->root);
    t->view.relative = with_place(t->view.absolute, t->caller.fs->cwd);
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
