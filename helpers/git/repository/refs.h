/* The refs of the three sides. Private to refs.c, ref_files.c and heads.c. */
#pragma once

#include "helpers/git/repository/repository.h"

#define PACKED_REFS "packed-refs"
#define SYMBOLIC    "ref: "

/* A value is an object's name, or SYMBOLIC and another ref's; or NULL if there is no such ref. */
struct ref {
    const char *name;  /* the path of its file, whether or not it has one */
    struct file *file; /* if the guest has changed that */
    const char *host_loose, *packed[BASE + 1];
    const char *host, *guest, *merged;
};

/* ref_files.c */
extern struct table refs;

/* Fills the table with all that the files say. False if the base's packed refs are a guess. */
bool refs_read(void);
struct ref *ref_named(const char *name);
bool ref_is_well_formed(const char *name, const char *value);
/* Advises the files that give each ref its merged value. */
void refs_write(void);

/* The path of the guest's change that has changed it. */
static inline const char *ref_owner(const struct ref *ref)
{
    return ref->file ? ref->name : PACKED_REFS;
}

/* heads.c */
/* The object that a ref leads to, on the host or once it is merged; or NULL. */
const char *ref_resolve(const struct ref *ref, bool merged);
void head_check(struct worktree *tree);
