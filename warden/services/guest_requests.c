/* What the sentry cannot do to its own guests from behind wall 2: kill, count, inspect, limit. */
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/resource.h>

#include "base/host/descriptor.h"
#include "base/host/procfs.h"
#include "warden/confine/guests.h"
#include "warden/services/services.h"

#define PROC_FILE_MAX   (64 * MIB)
#define PROC_FILE_QUICK (256 * KIB)

void serve_kill(struct request *request)
{
    pid_t pid = guests_find(*(const pid_t *)request->payload);

    if (pid > 0)
        guests_kill(pid);
}

void serve_thawed_time(struct request *request)
{
    nanos time = guests_thawed_time();

    link_reply(request, 0, &time, sizeof time, -1);
}

void serve_recount(struct request *request)
{
    static pid_t known[MESSAGE_PAYLOAD_MAX / sizeof(pid_t)];
    size_t count = request->len / sizeof(pid_t);
    char status[PROC_TEXT_BYTES];
    uint32_t threads = 0;
    struct pids all = {0};

    memcpy(known, request->payload, count * sizeof *known);
    qsort(known, count, sizeof *known, compare_pids);

    int error = guests_list(&all);
    for (size_t i = 0; !error && i < all.count; i++) {
        pid_t inner = count ? guests_inner_id(all.items[i]) : 0;
        if (count && !bsearch(&inner, known, count, sizeof *known, compare_pids))
            guests_kill(all.items[i]);
        /* A stray counts until it is gone, or a guest could make them faster than they die. */
        if (proc_read(status, "/proc/%d/status", all.items[i]))
            threads += proc_number(status, "Threads:");
    }
    link_reply(request, error, &threads, sizeof threads, -1);
}

/* In these files a slash can only begin the path of a mapping, which runs to the end of its line.
 */
static int copy_without_paths(int from, int to)
{
    char chunk[16 * KIB];
    bool in_path = false;
    ssize_t len;

    for (size_t total = 0; (len = read(from, chunk, sizeof chunk)) > 0; total += len) {
        size_t kept = 0;
        if (total > PROC_FILE_QUICK)
            guests_freeze(FREEZE_WARDEN_BUSY);
        for (ssize_t i = 0; i < len; i++) {
            in_path = chunk[i] != '\n' && (in_path || chunk[i] == '/');
            if (!in_path)
                chunk[kept++] = chunk[i];
        }
        if (total > PROC_FILE_MAX || write(to, chunk, kept) != (ssize_t)kept)
            return -ENOMEM;
    }
    return len ? -ESRCH : 0;
}

static int copy_proc_file(const struct proc_file_request *wanted, int memfd)
{
    static const char *const names[PROC_FILE_COUNT] = {
        [PROC_FILE_MAPS] = "maps",   [PROC_FILE_SMAPS] = "smaps",
        [PROC_FILE_STATM] = "statm", [PROC_FILE_STATUS] = "status",
        [PROC_FILE_STAT] = "stat",   [PROC_FILE_SCHEDSTAT] = "schedstat",
    };
    const char *name = names[wanted->file];
    pid_t pid = guests_find(wanted->pid);
    pid_t tid = pid > 0 && wanted->tid ? guests_find_thread(pid, wanted->tid) : 0;
    if (pid < 0 || tid < 0)
        return -ESRCH;

    AUTO_CLOSE int file = tid ? open_formatted(O_RDONLY, "/proc/%d/task/%d/%s", pid, tid, name)
                              : open_formatted(O_RDONLY, "/proc/%d/%s", pid, name);
    /* The open file pins the process, so this check cannot be outrun by the reuse of its pid. */
    int error =
        file >= 0 && getpgid(pid) == guests_sentry() ? copy_without_paths(file, memfd) : -ESRCH;

    guests_thaw(FREEZE_WARDEN_BUSY);
    return error ?: (int)lseek(memfd, 0, SEEK_SET);
}

void serve_proc_file(struct request *request)
{
    const struct proc_file_request *wanted = request->payload;

    if ((request->malformed = wanted->file >= PROC_FILE_COUNT))
        return;

    AUTO_CLOSE int memfd = memfd_holding(NULL, 0);
    int error = memfd < 0 ? memfd : copy_proc_file(wanted, memfd);

    link_reply(request, error, NULL, 0, error ? -1 : memfd);
}

static int limit_guest(pid_t pid, __rlimit_resource_t resource, uint64_t bytes)
{
    struct rlimit limit;

    if (getrlimit(resource, &limit))
        return -errno;
    limit.rlim_cur = MIN(limit.rlim_cur, bytes);
    return prlimit(pid, resource, &limit, NULL) ? -errno : 0;
}

void serve_memory_limits(struct request *request)
{
    const struct memory_limits_request *wanted = request->payload;
    pid_t pid = guests_find(wanted->pid);
    int error = pid < 0 ? pid : limit_guest(pid, RLIMIT_AS, wanted->address_space);

    link_answer(request, error ?: limit_guest(pid, RLIMIT_DATA, wanted->data));
}
