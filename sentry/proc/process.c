/* /proc/PID and /proc/PID/task/TID. */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/capability.h>
#include <stdlib.h>
#include <string.h>

#include "abi/warden/oom.h"
#include "sentry/proc/entry.h"
#include "sentry/task/limits.h"
#include "sentry/task/machine.h"
#include "sentry/task/oom.h"
#include "vfs/core/fd_table.h"
#include "vfs/core/mount.h"

#define MEMORY_STEP (16 * KIB)

/* Appends a range of the guest's memory, as far as it can be read. */
static void append_memory(const struct process *process, uint64_t start, uint64_t end,
                          struct text *out)
{
    while (process->mm && start < end && !out->failed) {
        char chunk[MEMORY_STEP];
        size_t len = MIN(end - start, sizeof chunk);
        size_t got = mm_read(process->mm, chunk, (guest_ptr){start}, len);
        text_append(out, chunk, got);
        start = got == len ? start + len : end;
    }
}

static void show_cmdline(const struct proc_view *view, struct text *out)
{
    const struct image_layout *layout = process_layout(view->process);
    if (pid_is_stand_in(view->place.pid))
        text_append(out, view->process->name, strlen(view->process->name) + 1);
    append_memory(view->process, layout->stack.arg_start, layout->stack.arg_end, out);
    if (!out->len || out->data[out->len - 1] == '\0')
        return;
    /* The program has written a title over its arguments, which may run on into its environment. */
    append_memory(view->process, layout->stack.env_start,
                  MIN(layout->stack.env_end, layout->stack.env_start + PAGE_BYTES), out);
    out->len = MIN(out->len, strlen(out->data) + 1);
}

static void show_environ(const struct proc_view *view, struct text *out)
{
    const struct image_layout *layout = process_layout(view->process);
    append_memory(view->process, layout->stack.env_start, layout->stack.env_end, out);
}

static void show_auxv(const struct proc_view *view, struct text *out)
{
    const struct image_layout *layout = process_layout(view->process);
    append_memory(view->process, layout->stack.auxv_start, layout->stack.auxv_end, out);
}

DEFINE_SHOW(show_comm, "%s", view->place.tid && view->task ? view->task->name : view->process->name)

static int store_comm(const struct proc_view *view, const char *text)
{
    if (view->process != current_task()->process)
        return -EINVAL;
    task_set_name(view->task, text);
    return 0;
}

static int parse_number(const char *text, long min, long max, long *value)
{
    char *end;
    *value = strtol(text, &end, 0);
    return end == text || end[strspn(end, " \t\n")] || *value < min || *value > max ? -EINVAL : 0;
}

DEFINE_SHOW(show_oom_adjustment, "%d", view->process->oom_score_adj)

static int store_oom_adjustment(const struct proc_view *view, const char *text)
{
    long value;
    if (parse_number(text, -OOM_SCORE_MAX, OOM_SCORE_MAX, &value))
        return -EINVAL;
    if (value < 0 && !cred_capable(caller->cred, CAP_SYS_RESOURCE))
        return -EACCES;
    view->process->oom_score_adj = (int)value;
    oom_on_adjustment();
    return 0;
}

/* Another thread's slack is for those who may change its priority. */
static int check_slack_access(const struct proc_view *view)
{
    if (!view->task)
        return -ESRCH;
    return view->task == current_task() || cred_capable(caller->cred, CAP_SYS_NICE) ? 0 : -EPERM;
}

static int show_timer_slack(const struct proc_view *view, struct text *out)
{
    int error = check_slack_access(view);
    if (!error)
        text_printf(out, "%lu\n", view->task->schedule.timer_slack);
    return error;
}

static int store_timer_slack(const struct proc_view *view, const char *text)
{
    long value;
    int error = parse_number(text, 0, LONG_MAX, &value) ?: check_slack_access(view);
    if (!error)
        schedule_set_timer_slack(&view->task->schedule, value);
    return error;
}

DEFINE_SHOW(show_coredump_filter, "%08x", view->process->coredump_filter)

static int store_coredump_filter(const struct proc_view *view, const char *text)
{
    enum {
        FILTER_BITS = 0x1ff
    };
    long value;
    if (parse_number(text, 0, UINT_MAX, &value))
        return -EINVAL;
    view->process->coredump_filter = value & FILTER_BITS;
    return 0;
}

DEFINE_SHOW(show_personality, "%08x", view->process->personality)

static void show_children(const struct proc_view *view, struct text *out)
{
    /* Children belong to the process, so one of its threads lists them all. */
    if (view->task != process_any_task(view->process))
        return;
    list_for_each(child, &view->process->children, struct process, sibling)
        text_printf(out, "%d ", child->ids.pid);
}

DEFINE_SHOW(show_schedstat, "%ld 0 0", view->task ? task_cpu_time(view->task) : 0)

static long access_memory(struct file *file, struct io *io, off_t *pos, bool writing)
{
    struct proc_view view;
    if (proc_file_view(file, &view) || !view.process->mm || !io->left)
        return 0;
    long total = 0;
    while (io->left) {
        char chunk[MEMORY_STEP];
        guest_ptr address = {*pos};
        long len = (long)MIN(io->left, sizeof chunk), moved;
        if (writing) {
            moved = io_get(io, chunk, len);
            moved = moved > 0 ? (long)mm_write(view.process->mm, address, chunk, moved) : moved;
        } else {
            moved = io_put(io, chunk, mm_read(view.process->mm, chunk, address, len));
        }
        if (moved <= 0)
            return total ? total : (moved ? moved : -EIO);
        total += moved;
        *pos = (off_t)(address.raw + moved);
        if (moved < len)
            break;
    }
    return total;
}

static long read_memory(struct file *file, struct io *to, off_t *pos)
{
    return access_memory(file, to, pos, false);
}

static long write_memory(struct file *file, struct io *from, off_t *pos)
{
    return access_memory(file, from, pos, true);
}

static const struct file_ops memory_ops = {
    .read = read_memory,
    .write = write_memory,
    .seek = seek_by_size,
    .release = proc_file_release,
};

static struct path jump_to_exe(const struct proc_view *view)
{
    return view->task ? view->process->exe : (struct path){0};
}

static struct path jump_to_cwd(const struct proc_view *view)
{
    return view->task ? view->task->caller.fs->cwd : (struct path){0};
}

static struct path jump_to_root(const struct proc_view *view)
{
    if (pid_is_stand_in(view->place.pid))
        return mount_root();
    return view->task ? view->task->caller.fs->root : (struct path){0};
}

static struct file *open_file(const struct proc_view *view, int fd)
{
    return view->task ? fd_lookup_any(view->task->caller.fds, fd) : NULL;
}

static void list_descriptors(const struct proc_view *view, struct proc_listing *listing)
{
    for (int fd = 0; view->task && fd < view->task->caller.fds->size; fd++) {
        if (open_file(view, fd))
            proc_add_member(listing, fd);
    }
}

static bool select_descriptor(const struct proc_view *view, int fd, struct proc_place *place)
{
    place->number = fd;
    return open_file(view, fd) != NULL;
}

static const struct proc_family descriptors = {.members = list_descriptors,
                                               .select = select_descriptor};

static struct path jump_to_file(const struct proc_view *view)
{
    const struct file *file = open_file(view, view->place.number);
    return file ? file_path(file) : (struct path){0};
}

/* lsof reads a descriptor's access mode from its link. */
static mode_t link_permissions(const struct proc_view *view)
{
    const struct file *file = open_file(view, view->place.number);
    return (file && file_readable(file) ? S_IRUSR | S_IXUSR : 0) |
           (file && file_writable(file) ? S_IWUSR | S_IXUSR : 0);
}

static int show_fdinfo(const struct proc_view *view, struct text *out)
{
    struct file *file = open_file(view, view->place.number);
    if (!file)
        return -ENOENT;
    bool cloexec = view->task->caller.fds->entries[view->place.number].cloexec;
    text_printf(out, "pos:\t%ld\nflags:\t0%o\nmnt_id:\t%d\nino:\t%lu\n", file_pos(file),
                file->flags | (cloexec ? O_CLOEXEC : 0), file->mount->id, file_inode(file)->ino);
    if (file->ops->describe)
        file->ops->describe(file, out);
    return 0;
}

static const struct proc_entry fd_entries[] = {
    {"", S_IFLNK | 0700, .private = true, .family = &descriptors, .jump = jump_to_file,
     .permissions = link_permissions},
    {0},
};

static const struct proc_entry fdinfo_entries[] = {
    {"", S_IFREG | 0444, .private = true, .family = &descriptors, .try_show = show_fdinfo},
    {0},
};

#define UNSET_ID     "4294967295"
#define IDENTITY_MAP "         0          0 4294967295\n"

/* What a process and each of its threads have. */
static const struct proc_entry common_entries[] = {
    PROC_FILE("stat", proc_show_stat),
    PROC_FILE("statm", proc_show_statm),
    PROC_FILE("status", proc_show_status),
    PROC_FILE("cmdline", show_cmdline),
    PROC_FILE("limits", proc_show_limits),
    PROC_FILE("schedstat", show_schedstat),
    PROC_FILE("mounts", proc_show_mounts),
    PROC_FILE("mountinfo", proc_show_mountinfo),
    PROC_TEXT("cgroup", "0::/\n"),
    PROC_TEXT("cpuset", "/\n"),
    PROC_TEXT("wchan", "0"),
    PROC_TEXT("oom_score", "0\n"),
    PROC_TEXT("loginuid", UNSET_ID),
    PROC_TEXT("sessionid", UNSET_ID),
    PROC_TEXT("uid_map", IDENTITY_MAP),
    PROC_TEXT("gid_map", IDENTITY_MAP),
    PROC_TEXT("setgroups", "allow\n"),
    PROC_DIR("net", proc_net),
    {"fd", S_IFDIR | 0500, .children = fd_entries},
    {"fdinfo", S_IFDIR | 0555, .private = true, .children = fdinfo_entries},
    {"exe", S_IFLNK | 0777, .private = true, .jump = jump_to_exe},
    {"cwd", S_IFLNK | 0777, .private = true, .jump = jump_to_cwd},
    {"root", S_IFLNK | 0777, .private = true, .jump = jump_to_root},
    {"maps", S_IFREG | 0444, .private = true, .try_show = proc_show_maps},
    {"smaps", S_IFREG | 0444, .private = true, .try_show = proc_show_smaps},
    {"smaps_rollup", S_IFREG | 0444, .private = true, .try_show = proc_show_smaps_rollup},
    {"environ", S_IFREG | 0400, .private = true, .show = show_environ},
    {"auxv", S_IFREG | 0400, .private = true, .show = show_auxv},
    {"personality", S_IFREG | 0400, .private = true, .show = show_personality},
    {"mem", S_IFREG | 0600, .private = true, .file_ops = &memory_ops},
    {"comm", S_IFREG | 0644, .show = show_comm, .store = store_comm},
    {"oom_score_adj", S_IFREG | 0644, .show = show_oom_adjustment, .store = store_oom_adjustment},
    {0},
};

static void list_threads(const struct proc_view *view, struct proc_listing *listing)
{
    proc_add_member(listing, view->place.pid);
    list_for_each(thread, &view->process->tasks, struct task, link) {
        if (thread->tid != view->place.pid)
            proc_add_member(listing, thread->tid);
    }
}

/* The first thread is listed for as long as the process is. */
static bool select_thread(const struct proc_view *view, int tid, struct proc_place *place)
{
    const struct task *thread = task_find(tid);
    place->tid = tid;
    return tid == view->place.pid || (thread && thread->process == view->process);
}

static const struct proc_family threads = {.members = list_threads, .select = select_thread};

static const struct proc_entry thread_entries[] = {
    PROC_FILE("children", show_children),
    {.children = common_entries},
};

const struct proc_entry proc_process_entries[] = {
    PROC_TREE("task", PROC_FAMILY("", threads, thread_entries)),
    {"timerslack_ns", S_IFREG | 0666, .try_show = show_timer_slack, .store = store_timer_slack},
    {"coredump_filter", S_IFREG | 0644, .show = show_coredump_filter,
     .store = store_coredump_filter},
    {.children = common_entries},
};

static void list_processes(const struct proc_view *view, struct proc_listing *listing)
{
    if (pid_is_stand_in(INIT_PID))
        proc_add_member(listing, INIT_PID);
    list_for_each(process, &all_processes, struct process, link)
        proc_add_member(listing, process->ids.pid);
}

/* Any thread's id can be looked up, though only processes are listed. */
static bool select_process(const struct proc_view *view, int id, struct proc_place *place)
{
    const struct task *thread = process_find(id) ? NULL : task_find(id);
    place->pid = thread ? thread->process->ids.pid : id;
    place->tid = thread ? id : 0;
    return process_find_or_init(place->pid) != NULL;
}

const struct proc_family proc_processes = {.members = list_processes, .select = select_process};
