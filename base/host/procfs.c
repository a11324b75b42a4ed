#include "base/host/procfs.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/host/descriptor.h"

/* A status lists the user's groups, which may be thousands, before all that matters in it. */
static size_t without_groups(char *text, size_t len)
{
    char *groups = (char *)proc_field(text, "Groups:");

    if (!groups)
        return len;
    const char *rest = strchrnul(groups, '\n');
    memmove(groups, rest, strlen(rest) + 1);
    return len - (size_t)(rest - groups);
}

bool proc_read(char text[PROC_TEXT_BYTES], const char *format, ...)
{
    char path[PATH_MAX];
    va_list args;

    va_start(args, format);
    vsnprintf(path, sizeof path, format, args);
    va_end(args);

    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    size_t len = 0;
    for (bool more = fd >= 0; more;) {
        ssize_t count = read(fd, text + len, PROC_TEXT_BYTES - 1 - len);
        len += MAX(count, 0);
        text[len] = '\0';
        more =
            len == PROC_TEXT_BYTES - 1 && (len = without_groups(text, len)) < PROC_TEXT_BYTES - 1;
    }
    text[len] = '\0';
    return len > 0;
}

int proc_write(const char *path, const char *text)
{
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_CLOEXEC);

    return fd < 0 || write(fd, text, strlen(text)) < 0 ? -errno : 0;
}

int proc_own_oom_score(void)
{
    char text[PROC_TEXT_BYTES];

    proc_read(text, "/proc/self/oom_score_adj");
    return (int)strtol(text, NULL, 10);
}

int proc_set_oom_score(pid_t pid, int score)
{
    char path[64] = "/proc/self/oom_score_adj", text[16];

    if (pid)
        snprintf(path, sizeof path, "/proc/%d/oom_score_adj", pid);
    snprintf(text, sizeof text, "%d", score);
    return proc_write(path, text);
}

const char *proc_field(const char *text, const char *name)
{
    for (const char *at = text; (at = strstr(at, name)); at++)
        if (at == text || at[-1] == '\n')
            return at + strlen(name);
    return NULL;
}

uint64_t proc_number(const char *text, const char *name)
{
    return strtoull(proc_field(text, name) ?: "", NULL, 10);
}

DIR *proc_open_directory(pid_t pid, const char *name)
{
    char path[64];

    snprintf(path, sizeof path, "/proc/%d/%s", pid, name);
    return opendir(path);
}

int proc_next_number(DIR *directory)
{
    for (const struct dirent *entry; directory && (entry = readdir(directory));)
        if (isdigit((unsigned char)entry->d_name[0]))
            return (int)strtol(entry->d_name, NULL, 10);
    return -1;
}

int64_t proc_stat_field(const char *stat, int number)
{
    const char *at = strrchr(stat, ')'); /* the end of the second, which may hold anything */

    for (int field = 2; at && field < number; field++)
        at = strchr(at + 1, ' ');
    return at ? strtoll(at, NULL, 10) : 0;
}

int proc_children(pid_t pid, pid_t tid, struct text *pids)
{
    char path[64];

    (void)snprintf(path, sizeof path, "/proc/%d/task/%d/children", pid, tid);
    AUTO_STREAM FILE *file = fopen(path, "re");
    if (!file)
        return -errno;
    for (pid_t child; fscanf(file, "%d", &child) == 1;)
        text_append(pids, &child, sizeof child);
    return pids->failed ? -ENOMEM : 0;
}
