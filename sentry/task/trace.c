#include "sentry/task/trace.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/syscall.h>

#include "abi/warden/client.h"
#include "base/heap.h"
#include "base/sort.h"
#include "sentry/task/syscall_table.h"
#include "vfs/io/arena.h"

#define SHOWN_STRING_MAX 256
#define SHOWN_BUFFER_MAX 32

struct call_record {
    struct text line;
    enum call_path path;
    nanos started;
};

struct tally {
    unsigned nr;
    uint64_t calls[PATH_COUNT], local_calls;
    nanos time[PATH_COUNT];
};

static struct tally tallies[SYSCALL_LIMIT];
static uint64_t *local_counts;
static struct lock_use lock_use;

int trace_init(void)
{
    if (!settings.stats)
        return 0;
    loop_measure_lock(&lock_use);
    local_counts = arena_alloc(SYSCALL_LIMIT * sizeof *local_counts);
    if (!local_counts)
        return -ENOMEM;
    SHARED_GLOBALS->local_counts = memset(local_counts, 0, SYSCALL_LIMIT * sizeof *local_counts);
    return 0;
}

static void print_quoted(struct text *line, const unsigned char *bytes, size_t len, bool more)
{
    text_append(line, "\"", 1);
    for (const unsigned char *c = bytes; c < bytes + len; c++) {
        if (*c == '\n')
            text_append(line, "\\n", 2);
        else if (*c < ' ' || *c > '~')
            text_printf(line, "\\x%02x", *c);
        else
            text_printf(line, "%s%c", *c == '"' || *c == '\\' ? "\\" : "", *c);
    }
    text_printf(line, "\"%s", more ? "..." : "");
}

/* False if the argument's memory cannot be read, or means nothing before the call. */
static bool print_memory(struct text *line, struct arg_kind kind, const union arg *arg)
{
    unsigned char bytes[SHOWN_STRING_MAX];
    if (kind.format == FORMAT_STR) {
        long len = copy_string_in((char *)bytes, arg->ptr, sizeof bytes);
        if (len != -EFAULT)
            print_quoted(line, bytes, len < 0 ? sizeof bytes : (size_t)len, len < 0);
        return len != -EFAULT;
    }
    size_t len = kind.format == FORMAT_BUF && kind.in ? MIN(arg[1].ul, SHOWN_BUFFER_MAX) : 0;
    if (!len || copy_in(bytes, arg->ptr, len))
        return false;
    print_quoted(line, bytes, len, arg[1].ul > len);
    return true;
}

static void print_arg(struct text *line, struct arg_kind kind, const union arg *arg)
{
    if (kind.format == FORMAT_FD && arg->i == AT_FDCWD)
        text_printf(line, "AT_FDCWD");
    else if (kind.format == FORMAT_SIGNAL && sigabbrev_np(arg->i))
        text_printf(line, "SIG%s", sigabbrev_np(arg->i));
    else if (kind.format == FORMAT_INT || kind.format == FORMAT_FD || kind.format == FORMAT_SIGNAL)
        text_printf(line, "%d", arg->i);
    else if (kind.format == FORMAT_UINT)
        text_printf(line, "%u", arg->u);
    else if (kind.format == FORMAT_LONG)
        text_printf(line, "%ld", arg->l);
    else if (kind.format == FORMAT_OCT)
        text_printf(line, "%#o", arg->u);
    else if (kind.format >= FORMAT_PTR && !arg->ul)
        text_printf(line, "NULL");
    else if (!print_memory(line, kind, arg))
        text_printf(line, "%#" PRIx64, arg->ul);
}

static void print_call(struct text *line, const struct task *t)
{
    const struct syscall *call = syscall_find(t->nr);
    if (!call) {
        text_printf(line, "[%d] syscall_%u()", t->tid, t->nr);
        return;
    }
    text_printf(line, "[%d] %s(", t->tid, call->name);
    for (size_t i = 0; i < ARRAY_SIZE(call->args) && call->args[i].format; i++) {
        text_printf(line, "%s", i ? ", " : "");
        print_arg(line, call->args[i], &t->args[i]);
    }
    text_printf(line, ")");
}

void trace_enter(struct task *t, enum call_path path)
{
    if (t->nr > SYSCALL_LIMIT || !(t->record = heap_new(struct call_record)))
        return;
    t->record->path = path == PATH_REWRITTEN ? path : PATH_TRAPPED;
    t->record->started = time_now();
    if (settings.trace)
        print_call(&t->record->line, t);
}

static void send_line(struct text *line)
{
    text_append(line, "\n", 1);
    if (!line->failed)
        warden_tell(REQUEST_TRACE, 0, line->data, line->len);
    text_release(line);
}

static void end_record(struct task *t, const char *result, const char *detail)
{
    AUTO_FREE struct call_record *record = TAKE(t->record);
    if (t->nr < SYSCALL_LIMIT) {
        tallies[t->nr].calls[record->path]++;
        tallies[t->nr].time[record->path] += time_now() - record->started;
    }
    if (settings.trace) {
        text_printf(&record->line, " = %s%s", result, detail);
        send_line(&record->line);
    }
}

void trace_leave(struct task *t, long result, bool restart)
{
    AUTO_TEXT struct text number = {0};
    if (restart) {
        end_record(t, "? (restarts)", "");
    } else if (result < 0 && result == (int)result && strerrorname_np((int)-result)) {
        end_record(t, "-1 ", strerrorname_np((int)-result));
    } else if (t->host->order_count && result == 0) {
        end_record(t, "? (left to the host)", "");
    } else {
        if (settings.trace)
            text_printf(&number, "%ld", result);
        end_record(t, number.data ?: "", "");
    }
}

void trace_abandon(struct task *t)
{
    bool executed = t->exec && (t->nr == SYS_execve || t->nr == SYS_execveat);
    end_record(t, executed ? "0" : "?", "");
}

static nanos total_time(const struct tally *tally)
{
    return tally->time[PATH_TRAPPED] + tally->time[PATH_REWRITTEN];
}

static int by_time_falling(const void *a, const void *b)
{
    return (total_time(a) < total_time(b)) - (total_time(a) > total_time(b));
}

void trace_flush(void)
{
    if (!settings.stats)
        return;
    for (unsigned nr = 0; nr < SYSCALL_LIMIT; nr++) {
        tallies[nr].nr = nr;
        tallies[nr].local_calls = LOAD_SHARED(local_counts[nr]);
    }
    sort(tallies, SYSCALL_LIMIT, sizeof *tallies, by_time_falling);

    struct text line = {0};
    text_printf(&line, "%-22s %10s %10s %10s %10s %10s", "syscall", "in-guest", "rewritten", "ms",
                "trapped", "ms");
    send_line(&line);
    for (const struct tally *tally = tallies; tally < tallies + SYSCALL_LIMIT; tally++) {
        const struct syscall *call = syscall_find(tally->nr);
        if (!call || !(tally->local_calls | tally->calls[0] | tally->calls[1]))
            continue;
        text_printf(&line, "%-22s %10" PRIu64 " %10" PRIu64 " %10.3f %10" PRIu64 " %10.3f",
                    call->name, tally->local_calls, tally->calls[PATH_REWRITTEN],
                    (double)tally->time[PATH_REWRITTEN] / MILLISECOND, tally->calls[PATH_TRAPPED],
                    (double)tally->time[PATH_TRAPPED] / MILLISECOND);
        send_line(&line);
    }
    text_printf(&line, "the sentry's lock was held %" PRIu64 " times, for %.3f ms in all",
                lock_use.holds, (double)lock_use.held / MILLISECOND);
    send_line(&line);
}
