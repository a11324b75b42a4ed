/* How the host gets from a path, or a program's name, to a file. */
#pragma once

#include <sys/stat.h>

#include "base/host/resolve.h"
#include "base/host/words.h"

struct route {
    const char *end;    /* its real path */
    mode_t mode;        /* of the end */
    struct words links; /* the real path of each one on the way */
};

/* False if the path, which is absolute, leads to nothing. */
MUST_CHECK bool route_find(const char *path, struct route *route);
const char *route_link_target(const char *link);

static inline bool route_ends_at_program(const struct route *route)
{
    return S_ISREG(route->mode) && (route->mode & 0111);
}

/* The entries of a list such as PATH, which may be NULL. */
struct words search_path_split(const char *list);
/* The first place among its absolute entries where the host has such a program, or NULL. */
const char *search_path_find(const char *list, const char *name);
/* The absolute path of what the caller's shell would run for this word, or NULL. */
const char *caller_would_run(const char *name);
