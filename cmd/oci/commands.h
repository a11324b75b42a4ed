/* The commands of cordon-oci. Each returns its exit status, having said why if it failed. */
#pragma once

#include "base/host/words.h"
#include "cmd/oci/record.h"

#define OCI_FAILED 1

/* The command line. What was not given is NULL or false. */
struct invocation {
    const char *root, *log, *log_format;
    const char *bundle, *pid_file, *console_socket, *process, *cwd, *user, *format, *preserve_fds;
    struct words env;
    bool systemd_cgroup, detach, tty, all, force, quiet, help, version, unused;
    const char *id;
    char **rest; /* the words after the id */
};

int oci_create(const struct invocation *given);
int oci_run(const struct invocation *given);
int oci_list(const struct invocation *given);
int oci_features(const struct invocation *given);

/* These act on a container that exists. */
typedef int container_command(struct record *record, const struct invocation *given);
container_command oci_start, oci_state, oci_kill, oci_delete, oci_exec, oci_ps, oci_pause,
    oci_resume;

/* 0 if the container is so, and otherwise says that it is not. */
MUST_CHECK int oci_expect(const struct record *record, enum container_status wanted);
