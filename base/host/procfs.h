/* Reading the host's /proc, and other small files of "name value" lines. */
#pragma once

#include <dirent.h>
#include <sys/types.h>

#include "base/text.h"

#define PROC_TEXT_BYTES 8192

/* Reads as much of the file at the formatted path as fits, and adds a NUL. Empty on failure. */
PRINTF(2, 3) bool proc_read(char text[PROC_TEXT_BYTES], const char *format, ...);

int proc_write(const char *path, const char *text); /* 0 or -errno */

/* The caller's oom_score_adj, and setting that of a process; 0 is the caller. 0 or -errno. */
int proc_own_oom_score(void);
int proc_set_oom_score(pid_t pid, int score);

/* What follows `name` at the start of a line, or NULL. */
const char *proc_field(const char *text, const char *name);
/* The number there, or 0. */
uint64_t proc_number(const char *text, const char *name);

/* /proc/PID/NAME, or NULL. */
MUST_CHECK DIR *proc_open_directory(pid_t pid, const char *name);
/* The next entry that is a number, or -1 at the end. Accepts NULL. */
int proc_next_number(DIR *directory);

static inline void close_directory_at(DIR **directory)
{
    if (*directory)
        closedir(*directory);
}
#define AUTO_DIR CLEANUP(close_directory_at)

/* Field `number` of /proc/PID/stat, as proc(5) counts them, from the fourth on. Or 0. */
int64_t proc_stat_field(const char *stat, int number);
/* Appends a pid_t for each child of a thread. 0 or -errno. */
int proc_children(pid_t pid, pid_t tid, struct text *pids);
