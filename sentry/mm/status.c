#include "sentry/mm/status.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

/* Field numbers, as in proc(5). */
enum {
    STAT_STATE = 3,
    STAT_MINOR_FAULTS = 10,
    STAT_MAJOR_FAULTS = 12,
};

int mm_read_proc(const struct mm *mm, const struct host_thread *thread, enum proc_file file,
                 unsigned reading, struct text *out)
{
    if (!mm || !mm->users || !mm->host.pid)
        return -ESRCH;
    struct proc_file_request request = {mm->host.pid, thread ? thread->tid : 0, file};
    int error = warden_read_proc(request, reading, out);
    return error || out->data ? error : -ESRCH;
}

static uint64_t status_field(const struct text *status, const char *label)
{
    const char *found = strstr(status->data, label);
    return found ? strtoull(found + strlen(label), NULL, 10) : 0;
}

static uint64_t less(uint64_t kib, uint64_t bytes)
{
    return kib - MIN(kib, bytes / KIB);
}

/* The host takes a thread that waits for the sentry to be asleep. Has it, during this call? */
static bool has_called(struct host_thread *thread)
{
    if (!thread->quiet_since)
        thread->quiet_since = current_call->retried ? time_now() : call_since();
    return LOAD_SHARED(thread->mailbox->awaiting) || thread->quiet_since > call_since();
}

struct mm_status mm_status(const struct mm *mm, struct host_thread *thread)
{
    bool called = thread && has_called(thread);
    AUTO_TEXT struct text text = {0};
    if (mm_read_proc(mm, thread, PROC_FILE_STATUS, 0, &text))
        return (struct mm_status){.running = true};
    return (struct mm_status){
        .running = called || !strstr(text.data, "\nState:\tS"),
        .peak_kib = less(status_field(&text, "\nVmPeak:"), OWN_ADDRESS_BYTES),
        .size_kib = less(status_field(&text, "\nVmSize:"), OWN_ADDRESS_BYTES),
        .high_water_kib = status_field(&text, "\nVmHWM:"),
        .resident_kib = status_field(&text, "\nVmRSS:"),
        .anon_kib = status_field(&text, "\nRssAnon:"),
        .file_kib = status_field(&text, "\nRssFile:"),
        .shared_kib = status_field(&text, "\nRssShmem:"),
        .data_kib = less(status_field(&text, "\nVmData:"), OWN_DATA_BYTES),
        .library_kib = status_field(&text, "\nVmLib:"),
        .page_tables_kib = status_field(&text, "\nVmPTE:"),
        .swap_kib = status_field(&text, "\nVmSwap:"),
        .voluntary_switches = status_field(&text, "\nvoluntary_ctxt_switches:"),
        .involuntary_switches = status_field(&text, "\nnonvoluntary_ctxt_switches:"),
    };
}

static long stat_field(const struct text *stat, int number)
{
    const char *at = stat->data ? strrchr(stat->data, ')') : NULL;
    for (int field = STAT_STATE; at && field <= number; field++)
        at = strchr(at + 1, ' ');
    return at ? strtol(at, NULL, 10) : 0;
}

struct usage mm_counters(const struct mm *mm, struct host_thread *thread)
{
    struct mm_status status = mm_status(mm, thread);
    AUTO_TEXT struct text stat = {0};
    if (mm_read_proc(mm, thread, PROC_FILE_STAT, 0, &stat))
        return (struct usage){0};
    return (struct usage){
        .max_rss_kib = (long)status.high_water_kib,
        .minor_faults = stat_field(&stat, STAT_MINOR_FAULTS),
        .major_faults = stat_field(&stat, STAT_MAJOR_FAULTS),
        .voluntary_switches = (long)status.voluntary_switches,
        .involuntary_switches = (long)status.involuntary_switches,
    };
}
