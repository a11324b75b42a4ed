/*
 * The job `repository` (abi/helpers/repository.h). Private to this folder.
 *
 * It has three versions of a git directory: the host's, the guest's, and the base from which the
 * guest started, which may be known only in part. It merges what they mean, not their bytes. The
 * guest's bytes are hostile, so an index or a ref is advised in a form that is written here.
 *
 * The process is brief, and refuses when memory runs out, so little is freed.
 */
#pragma once

#include <sys/stat.h>

#include "abi/helpers/repository.h"
#include "helpers/git/jobs.h"

enum side {
    HOST,
    GUEST,
    BASE
};

/* One that the guest has changed. */
struct file {
    const char *path;
    enum git_file kind;
    enum repository_base base;
    bool present, appended, released, advised;
};

struct worktree {
    const char *prefix; /* of its own files in the git directory: "" or "worktrees/NAME/" */
    const char *top;    /* NULL if it is bare */
    bool is_shared;

    /* From refs_merge. */
    const char *head;            /* the commit that the host has checked out, or NULL */
    const char *started, *ended; /* those that the guest had, if its reflog says */
    bool moves;                  /* the guest's work on refs has changed its files */
};

struct repository {
    const char *directory, *scratch;
    char **shares;
    int64_t since;
    bool force, in_step;
    struct table files;     /* struct file, by path */
    struct table working;   /* the same, by whole path */
    struct table worktrees; /* struct worktree, by prefix */

    bool is_opaque;          /* libgit2 cannot read its objects, or its refs */
    bool is_fresh;           /* the host has no history in it */
    git_repository *objects; /* the host's and the guest's */
    git_odb *odb, *host_odb;
};

extern struct repository repo;

/* files.c */
const char *path_on(enum side side, const char *path);
struct bytes read_side(enum side side, const char *path);
/* A file's first line, or NULL. */
const char *read_line(enum side side, const char *path);
/* The names in a directory, but for "." and "..", are added to `names`. */
void list_directory(struct table *names, const char *directory);
bool host_has(const char *path);
bool host_changed_lately(const char *path);
struct file *changed(const char *prefix, const char *name);
/* Makes `path` whole, without "." or "..". */
const char *path_from(const char *directory, const char *path);
bool is_shared(const char *path);

void advise(enum advice advice, const char *path);
void advise_bytes(enum advice advice, const char *path, uint32_t mode, const void *bytes,
                  size_t len);
void advise_text(enum advice advice, const char *path, const char *text);
/* ADVICE_WRITE; or ADVICE_PASS, if the guest has written just that. */
void advise_contents(const char *path, struct bytes wanted);
/* Each is false, and advises nothing, if the user has overruled it. */
bool hold(const char *path, const char *why);
bool conflict(const char *path, const char *why);
/* Passes the guest's version, unless that would undo the host's. The caller may know that it won't.
 */
void pass_if_alone(const struct file *file, bool is_untouched);

/* settings.c */
void settings_read(void);
const char *setting(const char *name);
void settings_judge(const struct file *file);

/* worktrees.c */
void worktrees_find(void);

/* objects.c */
void objects_open(void);
bool object_exists(const git_oid *id);
/* Both take a ref's value, and give NULL if it leads to no commit. */
git_commit *commit_at(const char *value);
git_tree *tree_at(const char *value);
bool descends_from(const char *value, const char *ancestor);
bool host_has_object(const char *value);

/* refs.c */
void refs_merge(void);

/* logs.c */
struct moves {
    bool logged;
    const char *from, *to; /* NULL where the ref did not exist */
};

/* What the guest has added to the reflog of the ref whose file is at `path`. */
struct moves log_moves(const char *path, const char *hosts_value);
/* The last value in the host's reflog, or NULL. */
const char *log_last_on_host(const char *path);
void log_merge(const struct file *file, const char *ref, bool ref_exists);

/* history.c */
void history_note_known(const char *value);
/* The file at `owner` would make this reachable. */
void history_note_new(const char *owner, const char *value);
/* Gives it a ref of its own, with ADVICE_RESCUE or ADVICE_WRITE; ADVICE_REMOVE takes that away. */
void history_keep(enum advice advice, const char *name, const char *value);
void history_check(void);
/* Has that commit this at `path`? A mode of 0 asks whether it has nothing there. */
bool commit_has(const char *value, const char *path, const git_oid *id, uint32_t mode);
/* Has that commit the file that is on the host's disk? */
bool commit_has_hosts(const char *value, const struct worktree *tree, const char *path);
/* The file at `owner` names an object that neither side has. */
void history_lacks(const char *owner);
/* The file at `owner` has this for `path`. A mode of 0 removes it. */
void history_brings(const struct worktree *tree, const char *owner, const char *path,
                    const git_oid *id, uint32_t mode);

/* index.c */
/* Have two of the three indexes the same staged at `path`? */
bool agree(git_index *const sides[], enum side one, enum side other, const char *path);
void index_merge(const struct worktree *tree);

/* index_file.c */
/* An index with no entries if there is no such file, and NULL if libgit2 cannot read it. */
git_index *index_read(enum side side, const char *path);
git_index *index_parse(struct bytes file);
/* The entries are in order. */
struct bytes index_format(const git_index_entry *entries, size_t count, unsigned version);

static inline bool same(const char *a, const char *b)
{
    return a && b ? strcmp(a, b) == 0 : a == b;
}
