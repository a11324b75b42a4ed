/*
 * The files of a share that the host acts on whatever their names: those that its own links and
 * settings lead to, and cordon's.
 */
#pragma once

#include "helpers/commit/share/share.h"

enum lead {
    LEAD_WAY,      /* a link here would lead the host elsewhere */
    LEAD_END,      /* the host runs or obeys it, and all that is in it */
    LEAD_COMMANDS, /* it is on the caller's PATH */
    LEAD_SECRET,   /* a link with a secret's name leads to it */
};

struct leads {
    struct share *share;
    void *noted[LEAD_SECRET + 1]; /* trees of paths, for tsearch */
};

/* `set` says where to look hardest. */
void leads_find(struct leads *leads, struct share *share, const struct change_set *set);
/* `path` is from the top of the share. */
bool leads_to(const struct leads *leads, enum lead kind, const char *path);
void leads_release(struct leads *leads);
