/*
 * cordon-git JOB [ARG...]: all that cordon asks of libgit2. A job confines itself
 * (helpers/confine/confine.h) before it looks at its input, reads stdin and writes stdout. It
 * writes no file: its caller checks what it advises, and acts.
 */
#pragma once

#include "helpers/confine/confine.h"
#include "helpers/confine/refuse.h"

/* Each gets the arguments after its name, and returns only if it has succeeded. */
void job_committed(char **args);
void job_diff(char **args);
void job_merge(char **args);
void job_programs(char **args);
void job_repository(char **args);

/* Refuses if `error`, the result of confining the process, is not 0. */
void must_be_confined(int error);
/* Refuses with libgit2's message if `status` is one of its errors. Otherwise returns it. */
int checked(int status);
