/* The user's cache directory: $XDG_CACHE_HOME, or else ~/.cache. */
#pragma once

#include <limits.h>

#include "base/compiler.h"

/* Its path, followed by `first` and `second`. False if the environment names none. */
MUST_CHECK bool cache_path(char path[PATH_MAX], const char *first, const char *second);
/* Where images are kept for a user who has none, as service accounts often do not. */
void cache_spare_path(char path[PATH_MAX]);
/* Makes it, and "cordon" in it, as far as they are missing and the user's to make. */
void cache_make(void);
/* Is it on this device? It is made if need be. */
bool cache_is_on(uint64_t device);
/* Makes a directory only within one of the user's own: `sudo` may have kept another's HOME. */
void make_own_directory(const char *path);
/* Opens a directory. Or -EPERM unless it is the user's alone, and its files can be run as code. */
MUST_CHECK int cache_open_private(const char *path);

struct host_cache {
    char path[PATH_MAX];
    int fd;
    bool has_room; /* or else it is only for reading */
};

/* For what holds of this host alone, which a home may not be. NULL if there is no such place. */
const struct host_cache *cache_of_host(void);
/* A line of text that is kept there, whole or not at all. Reading yields "" if there is none. */
void cache_note(const char *key, const char *text);
void cache_read_note(const char *key, char text[PATH_MAX]);
