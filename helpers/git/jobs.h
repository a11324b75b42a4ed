/*
 * cordon-git JOB [ARG...]: all that cordon asks of libgit2. A job confines itself
 * (helpers/confine/confine.h) before it looks at its input, reads stdin and writes stdout. It
 * writes no file: its caller checks what it advises, and acts. It frees few of its strings.
 */
#pragma once

#include <git2.h>
#include <stdio.h>
#include <string.h>

#include "base/host/descriptor.h"
#include "base/host/table.h"
#include "helpers/confine/confine.h"
#include "helpers/confine/refuse.h"

/* Each gets the arguments after its name, and returns only if it has succeeded. */
void job_committed(char **args);
void job_diff(char **args);
void job_merge(char **args);
void job_programs(char **args);
void job_repository(char **args);

/* What follows `prefix` in `text`, or NULL if it does not start so. */
const char *after(const char *text, const char *prefix);
bool ends_with(const char *text, const char *suffix);

/* Refuses if `error`, the result of confining the process, is not 0. */
void must_be_confined(int error);
/* Refuses with libgit2's message if `status` is one of its errors. Otherwise returns it. */
int checked(int status);
/* A configuration's own settings, without those that it includes, up to a NULL key. Or NULL. */
const struct row *config_entries(const char *path);

/* What `committed` uses of `repository`. */
struct bytes {
    char *data; /* with a NUL after it; or NULL if there is no such file */
    size_t len;
};

/* Comes before the process is confined, if it is to read an index. */
void index_prepare(void);
/* The host's index with the guest's changes to `base`, to be freed; or nothing on a conflict. */
struct bytes index_update(struct bytes base, struct bytes host, struct bytes guest);
