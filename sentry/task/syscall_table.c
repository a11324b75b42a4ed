#include "sentry/task/syscall_table.h"

#include <string.h>
#include <sys/syscall.h>

#include "vfs/core/freeze.h"

static const struct syscall_table *table;

uint64_t syscalls_unsupported[SYSCALL_LIMIT + 1];

const struct syscall *syscall_find(unsigned nr)
{
    return nr < SYSCALL_LIMIT && table->calls[nr].name[0] ? &table->calls[nr] : NULL;
}

static long handle(struct task *t, unsigned nr)
{
    if (nr < SYSCALL_LIMIT && table->calls[nr].handler)
        return table->calls[nr].handler(t, t->args);
    if (nr - CALL_SIGNALS < ARRAY_SIZE(table->stub_calls))
        return table->stub_calls[nr - CALL_SIGNALS](t, t->args);

    int error = syscall_find(nr) ? table->calls[nr].error : ENOSYS;
    if (error == ENOSYS)
        syscalls_unsupported[MIN(nr, SYSCALL_LIMIT)]++;
    return -error;
}

static int await_thaws(const struct task *t)
{
    int error = 0;
    for (size_t i = 0; !error && t->nr < SYSCALL_LIMIT && i < ARRAY_SIZE(t->args); i++) {
        const struct file *file = table->calls[t->nr].args[i].format == FORMAT_FD
                                      ? fd_lookup(t->caller.fds, t->args[i].i)
                                      : NULL;
        error = file ? inode_await_thaw(file_inode(file)) : 0;
    }
    return error;
}

static const struct syscall_profile *profile;

long syscall_invoke(struct task *t, unsigned nr, const union arg args[6],
                    struct guest_memory *memory)
{
    struct ambient outer = task_enter(t, memory);
    struct trail outer_trail = lookup_trail;
    lookup_trail = (struct trail){0};
    t->nr = nr;
    memmove(t->args, args, sizeof t->args);

    long result = profile && nr < SYSCALL_LIMIT ? profile->judge(nr, t->args) : 0;
    if (!result && unlikely(filesystems_any_frozen()))
        result = await_thaws(t);
    if (!result)
        result = handle(t, nr);
    if (result != -EDONE) {
        result = call_check_answers() ?: result;
        t->trail = lookup_trail;
    }
    lookup_trail = outer_trail;
    /* The handler may have freed its own task. */
    task_leave(result == -EDONE ? (struct ambient){0} : outer);
    return result;
}

unsigned syscall_fast_paths(unsigned nr)
{
    if (nr >= SYSCALL_LIMIT || (profile && profile->may_refuse(nr)))
        return 0;
    /* A write is replayed as a pwrite64, and must not be judged as one. */
    if (profile && nr == SYS_write && profile->may_refuse(SYS_pwrite64))
        return table->calls[nr].fast_paths & ~FAST_JOURNAL;
    return table->calls[nr].fast_paths;
}

static void publish_fast_paths(void)
{
    for (unsigned nr = 0; nr < SYSCALL_LIMIT; nr++)
        SHARED_GLOBALS->fast_paths_of[nr] = syscall_fast_paths(nr);
}

void syscalls_set_profile(const struct syscall_profile *wanted)
{
    profile = wanted;
    publish_fast_paths();
}

void syscalls_install(const struct syscall_table *wanted)
{
    table = wanted;
    publish_fast_paths();
    for (unsigned nr = 0; nr < SYSCALL_LIMIT; nr++) {
        unsigned count = 0;
        for (unsigned i = 0; i < 6 && count < WINDOW_MAX; i++) {
            struct arg_kind kind = table->calls[nr].args[i];
            if ((kind.in || kind.out) && kind.size <= WINDOW_HINT_SIZE_MAX)
                SHARED_GLOBALS->hints[nr][count++] =
                    (struct window_hint){kind.size, i, kind.counted, kind.in, kind.out};
        }
    }
}
