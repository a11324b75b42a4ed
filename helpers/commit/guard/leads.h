/*
 * The files of a share that the host acts on whatever their names: those that its own links and
 * settings lead to, and cordon's.
 */
#pragma once

#include "helpers/commit/share/share.h"

enum lead {
    LEAD_WAY = 1,      /* a link here would lead the host elsewhere */
    LEAD_END = 2,      /* the host runs or obeys it, and all that is in it */
    LEAD_COMMANDS = 4, /* it is on the caller's PATH */
    LEAD_SECRET = 8,   /* a link with a secret's name leads to it */
};

struct leads {
    struct share *share;
    size_t root_len; /* 0 if the share is / */
    void *noted;     /* a tree of tsearch's */
    bool failed;
};

/* `set` says where to look hardest. 0 or -ENOMEM; either way they are to be released. */
MUST_CHECK int leads_find(struct leads *leads, struct share *share, const struct change_set *set);
/* A mask of `enum lead`, for a path from the top of the share. */
unsigned leads_at(const struct leads *leads, const char *path);
void leads_release(struct leads *leads);
