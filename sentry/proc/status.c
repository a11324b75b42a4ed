/* The summaries of a process or a thread: stat, statm, status and limits. */
#include "sentry/mm/status.h"
#include "sentry/mm/locked.h"
#include "sentry/proc/cpu.h"
#include "sentry/proc/entry.h"
#include "sentry/task/machine.h"
#include "sentry/task/ptrace.h"
#include "vfs/core/fd_table.h"
#include "vfs/tty/terminal.h"

#define KIB_PER_PAGE (PAGE_BYTES / KIB)

struct summary {
    const struct process *process;
    const struct task *task; /* may be NULL */
    const char *name, *state;
    const struct cred *cred;
    struct schedule schedule;
    struct mm_status host;
    sigmask pending, blocked, ignored, caught;
    size_t threads;
    pid_t parent;
};

static const char *state_of(const struct proc_view *view, const struct mm_status *host)
{
    if (!view->task)
        return pid_is_stand_in(view->place.pid) ? "S (sleeping)" : "Z (zombie)";
    if (view->process->state == PROCESS_STOPPED)
        return "T (stopped)";
    bool running = view->task == current_task() || (!view->task->in_call && host->running);
    return running ? "R (running)" : "S (sleeping)";
}

static struct summary summarize(const struct proc_view *view)
{
    const struct task *task = view->task;
    struct summary summary = {
        .process = view->process,
        .task = task,
        .name = task && view->place.tid ? task->name : view->process->name,
        .cred = task ? task->caller.cred : view->process->cred,
        .parent = view->place.pid == INIT_PID ? 0 : process_parent_pid(view->process),
        .threads = MAX(view->process->task_count, 1),
    };
    if (task) {
        summary.schedule = task->schedule;
        summary.host = mm_status(view->process->mm, task->host);
        summary.pending = task->signals.pending.set;
        summary.blocked = signal_blocked(task);
        signal_dispositions(view->process, &summary.ignored, &summary.caught);
    }
    summary.state = state_of(view, &summary.host);
    return summary;
}

void proc_show_stat(const struct proc_view *view, struct text *out)
{
    enum {
        FORKED_WITHOUT_EXEC = 0x40,
        OLD_SIGNALS = 0x7fffffff
    };
    struct summary s = summarize(view);
    const struct process *process = view->process;
    struct image_layout at = s.task ? *process_layout(process) : (struct image_layout){0};
    pid_t foreground;
    dev_t terminal = terminal_describe(&process->ids, &foreground);

    text_printf(out, "%d (%s) %c %d %d %d %d %d %u",
                view->place.tid ? view->place.tid : view->place.pid, s.name, s.state[0], s.parent,
                process->ids.pgid, process->ids.sid, (int)terminal, foreground,
                process->has_execed ? 0 : FORKED_WITHOUT_EXEC);
    struct usage own = host_usage(view->process, view->place.tid ? view->task : NULL);
    const struct usage *children = &view->process->children_usage;
    text_printf(out, " %ld %ld %ld %ld %ld %ld %ld %ld", own.minor_faults, children->minor_faults,
                own.major_faults, children->major_faults, own.user / CLOCK_TICK,
                own.system / CLOCK_TICK, children->user / CLOCK_TICK,
                children->system / CLOCK_TICK);
    text_printf(out, " %d %d %zu 0 %ld %lu %lu %lu",
                s.schedule.priority ? -1 - s.schedule.priority : 20 + s.schedule.nice,
                s.schedule.nice, s.threads,
                (machine_uptime() - (time_now() - process->started)) / CLOCK_TICK,
                s.host.size_kib * KIB, s.host.resident_kib / KIB_PER_PAGE,
                process->limits[RLIMIT_RSS].rlim_cur);
    text_printf(out, " %lu %lu %lu 0 0 %lu %lu %lu %lu 0 0 0", at.code_start, at.code_end,
                at.stack.sp, s.pending & OLD_SIGNALS, s.blocked & OLD_SIGNALS,
                s.ignored & OLD_SIGNALS, s.caught & OLD_SIGNALS);
    text_printf(out, " %d 0 %d %d 0 0 0 0 0 %lu %lu %lu %lu %lu %d\n", process->exit_signal,
                s.schedule.priority, s.schedule.policy, at.brk_start, at.stack.arg_start,
                at.stack.arg_end, at.stack.env_start, at.stack.env_end,
                s.task ? 0 : process->exit_status);
}

static uint64_t code_kib(const struct process *process)
{
    const struct image_layout *at = process_layout(process);
    return (page_up(at->code_end) - page_down(at->code_start)) / KIB;
}

void proc_show_statm(const struct proc_view *view, struct text *out)
{
    struct mm_status host = mm_status(view->process->mm, NULL);
    text_printf(out, "%lu %lu %lu %lu 0 %lu 0\n", host.size_kib / KIB_PER_PAGE,
                host.resident_kib / KIB_PER_PAGE, (host.file_kib + host.shared_kib) / KIB_PER_PAGE,
                code_kib(view->process) / KIB_PER_PAGE, host.data_kib / KIB_PER_PAGE);
}

static void append_identity(const struct summary *s, pid_t id, struct text *out)
{
    const struct job_ids *ids = &s->process->ids;
    const struct cred *cred = s->cred;
    text_printf(out, "Name:\t");
    for (const char *c = s->name; *c; c++) {
        if (*c == '\n' || *c == '\\')
            text_printf(out, "\\%c", *c == '\n' ? 'n' : *c);
        else
            text_append(out, c, 1);
    }
    if (s->task)
        text_printf(out, "\nUmask:\t%04o", s->task->caller.fs->umask);
    text_printf(out, "\nState:\t%s\nTgid:\t%d\nNgid:\t0\nPid:\t%d\nPPid:\t%d\nTracerPid:\t%d\n",
                s->state, ids->pid, id, s->parent,
                s->task && s->task->tracing ? s->task->tracing->tracer->ids.pid : 0);
    text_printf(out, "Uid:\t%u\t%u\t%u\t%u\nGid:\t%u\t%u\t%u\t%u\n", cred->uid, cred->euid,
                cred->suid, cred->fsuid, cred->gid, cred->egid, cred->sgid, cred->fsgid);
    text_printf(out, "FDSize:\t%d\nGroups:\t", s->task ? s->task->caller.fds->size : 0);
    for (size_t i = 0; i < cred->group_count; i++)
        text_printf(out, "%s%u", i ? " " : "", cred->groups[i]);
    text_printf(out, " \nNStgid:\t%d\nNSpid:\t%d\nNSpgid:\t%d\nNSsid:\t%d\n", ids->pid, id,
                ids->pgid, ids->sid);
}

static void append_memory(const struct summary *s, struct text *out)
{
    const struct mm_status *host = &s->host;
    const struct image_layout *layout = process_layout(s->process);
    uint64_t stack = (layout->stack.top - layout->stack_bottom) / KIB;
    const struct {
        const char *label;
        uint64_t kib;
    } rows[] = {
        {"VmPeak", host->peak_kib},
        {"VmSize", host->size_kib},
        {"VmLck", locked_bytes(s->task->process->mm, 0, UINT64_MAX) / KIB},
        {"VmPin", 0},
        {"VmHWM", host->high_water_kib},
        {"VmRSS", host->resident_kib},
        {"RssAnon", host->anon_kib},
        {"RssFile", host->file_kib},
        {"RssShmem", host->shared_kib},
        {"VmData", host->data_kib - MIN(stack, host->data_kib)},
        {"VmStk", stack},
        {"VmExe", code_kib(s->process)},
        {"VmLib", host->library_kib},
        {"VmPTE", host->page_tables_kib},
        {"VmSwap", host->swap_kib},
    };
    for (size_t i = 0; i < ARRAY_SIZE(rows); i++)
        text_printf(out, "%s:\t%8lu kB\n", rows[i].label, rows[i].kib);
    text_printf(out, "CoreDumping:\t0\nTHP_enabled:\t%d\n", !s->process->huge_pages_disabled);
}

static void append_signals(const struct summary *s, struct text *out)
{
    size_t queued = 0;
    list_for_each(signal, &s->process->signals.pending.signals, struct queued_signal, link)
        queued++;
    text_printf(out, "SigQ:\t%zu/%lu\nSigPnd:\t%016lx\nShdPnd:\t%016lx\n", queued,
                s->process->limits[RLIMIT_SIGPENDING].rlim_cur, s->pending,
                s->process->signals.pending.set);
    text_printf(out, "SigBlk:\t%016lx\nSigIgn:\t%016lx\nSigCgt:\t%016lx\n", s->blocked, s->ignored,
                s->caught);
}

void proc_show_status(const struct proc_view *view, struct text *out)
{
    struct summary s = summarize(view);
    append_identity(&s, view->place.tid ? view->place.tid : view->place.pid, out);
    if (s.task)
        append_memory(&s, out);
    text_printf(out, "Threads:\t%zu\n", s.threads);
    append_signals(&s, out);
    text_printf(out, "CapInh:\t%016lx\nCapPrm:\t%016lx\nCapEff:\t%016lx\n", s.cred->cap_inheritable,
                s.cred->cap_permitted, s.cred->cap_effective);
    text_printf(out, "CapBnd:\t%016lx\nCapAmb:\t%016lx\nNoNewPrivs:\t%d\nSeccomp:\t0\n",
                s.cred->cap_bounding, s.cred->cap_ambient, s.task && s.task->no_new_privs);
    text_printf(out, "Cpus_allowed:\t");
    cpu_set_show_mask(s.schedule.affinity, out);
    text_printf(out, "Cpus_allowed_list:\t");
    cpu_set_show_list(s.schedule.affinity, out);
    text_printf(out, "Mems_allowed:\t00000000,00000001\nMems_allowed_list:\t0\n");
    text_printf(out, "voluntary_ctxt_switches:\t%lu\nnonvoluntary_ctxt_switches:\t%lu\n",
                s.host.voluntary_switches, s.host.involuntary_switches);
}

static void append_limit(rlim_t value, struct text *out)
{
    if (value == RLIM_INFINITY)
        text_printf(out, "%-20s ", "unlimited");
    else
        text_printf(out, "%-20lu ", value);
}

void proc_show_limits(const struct proc_view *view, struct text *out)
{
    static const struct {
        const char *name, *unit;
    } limits[RLIM_NLIMITS] = {
        [RLIMIT_CPU] = {"cpu time", "seconds"},
        [RLIMIT_FSIZE] = {"file size", "bytes"},
        [RLIMIT_DATA] = {"data size", "bytes"},
        [RLIMIT_STACK] = {"stack size", "bytes"},
        [RLIMIT_CORE] = {"core file size", "bytes"},
        [RLIMIT_RSS] = {"resident set", "bytes"},
        [RLIMIT_NPROC] = {"processes", "processes"},
        [RLIMIT_NOFILE] = {"open files", "files"},
        [RLIMIT_MEMLOCK] = {"locked memory", "bytes"},
        [RLIMIT_AS] = {"address space", "bytes"},
        [RLIMIT_LOCKS] = {"file locks", "locks"},
        [RLIMIT_SIGPENDING] = {"pending signals", "signals"},
        [RLIMIT_MSGQUEUE] = {"msgqueue size", "bytes"},
        [RLIMIT_NICE] = {"nice priority", ""},
        [RLIMIT_RTPRIO] = {"realtime priority", ""},
        [RLIMIT_RTTIME] = {"realtime timeout", "us"},
    };
    text_printf(out, "%-25s %-20s %-20s %-10s\n", "Limit", "Soft Limit", "Hard Limit", "Units");
    for (int resource = 0; resource < RLIM_NLIMITS; resource++) {
        text_printf(out, "Max %-21s ", limits[resource].name);
        append_limit(view->process->limits[resource].rlim_cur, out);
        append_limit(view->process->limits[resource].rlim_max, out);
        text_printf(out, "%-*s\n", *limits[resource].unit ? 10 : 0, limits[resource].unit);
    }
}
