/*
 * The tables that /proc and /sys are made from. An entry is constant. An inode pairs it with a
 * place, such as a pid, and lasts only while something holds it, so an unread tree costs nothing.
 */
#pragma once

#include "base/text.h"
#include "sentry/task/task.h"
#include "vfs/core/dentry.h"

/* Which instance of an entry is meant. It holds ids, since it may outlive what they name. */
struct proc_place {
    pid_t pid, tid; /* `tid` only below /proc/PID/task */
    int cpu, number;
};

/* A place as it is now. */
struct proc_view {
    struct proc_place place;
    struct process *process; /* NULL outside /proc/PID */
    struct task *task;       /* the thread named, or one of the process's; NULL for a zombie */
};

struct proc_listing;

/* Entries of one directory that differ only in a number, which follows the entry's name. */
struct proc_family {
    /* Calls proc_add_member for each. NULL if they are numbered from 0, with no gap. */
    void (*members)(const struct proc_view *directory, struct proc_listing *listing);
    /* Narrows the directory's place to one member. False if there is no such member. */
    bool (*select)(const struct proc_view *directory, int number, struct proc_place *place);
    /* For members that have names instead, and are numbered from 0. NULL past the last. */
    const char *(*name)(int number);
};

typedef void proc_show(const struct proc_view *view, struct text *out);
/* Each returns 0 or -errno. */
typedef int proc_try_show(const struct proc_view *view, struct text *out);
typedef int proc_store(const struct proc_view *view, const char *text);
/* Borrowed; none if the link leads nowhere. */
typedef struct path proc_jump(const struct proc_view *view);

struct proc_entry {
    const char *name;
    mode_t mode;
    bool private; /* only for a caller who may inspect the process */
    const struct proc_family *family;

    /* A file's content, or a link's target, is one of these. */
    const char *text;
    proc_show *show;
    proc_try_show *try_show;
    void (*show_global)(struct text *out);
    proc_jump *jump;
    const struct file_ops *file_ops;

    proc_store *store;
    mode_t (*permissions)(const struct proc_view *view); /* if they are not those of `mode` */
    /* A table ends in an entry without a mode, whose own `children`, if any, continue it. */
    const struct proc_entry *children;
};

// clang-format off
#define PROC_TEXT(entry, value) {entry, S_IFREG | 0444, .text = (value)}
#define PROC_NUMBER(entry, value) PROC_TEXT(entry, PROC_QUOTE(value) "\n")
#define PROC_FILE(entry, fn) {entry, S_IFREG | 0444, .show = (fn)}
#define PROC_GLOBAL(entry, fn) {entry, S_IFREG | 0444, .show_global = (fn)}
#define PROC_LINK(entry, target) {entry, S_IFLNK | 0777, .text = (target)}
#define PROC_DIR(entry, table) {entry, S_IFDIR | 0555, .children = (table)}
#define PROC_FAMILY(prefix, members, table) {prefix, S_IFDIR | 0555, .family = &(members), .children = (table)}
// clang-format on
/* A directory with its table in place. */
#define PROC_TREE(entry, ...) PROC_DIR(entry, ((const struct proc_entry[]){__VA_ARGS__, {0}}))
#define PROC_QUOTE(value)     #value

/* Defines a proc_show for a file of one line. Its values may name `view`. */
#define DEFINE_SHOW(name, format, ...)                                                             \
    static void name(const struct proc_view *view, struct text *out)                               \
    {                                                                                              \
        text_printf(out, format "\n", __VA_ARGS__);                                                \
    }

void proc_add_member(struct proc_listing *listing, int number);

/* The tables that one file defines for another. */
extern const struct proc_entry proc_root[], proc_settings[], sys_root[];
extern const struct proc_entry proc_process_entries[];
extern const struct proc_entry proc_net[];
extern const struct proc_family proc_processes;

/* Where an open file of /proc is; -ESRCH if its process has gone. */
MUST_CHECK int proc_file_view(const struct file *file, struct proc_view *view);
void proc_file_release(struct file *file);

/* Files that are long enough to have a source file of their own. */
proc_show proc_show_stat, proc_show_statm, proc_show_status, proc_show_limits;
proc_try_show proc_show_maps, proc_show_smaps, proc_show_smaps_rollup;
proc_show proc_show_mounts, proc_show_mountinfo;

/* Appends the path of `found`, with each byte that is in `escaped` as an octal escape. */
void proc_append_path(struct text *out, struct path found, const char *escaped);
