/*
 * What is kept of a container between commands, in a directory named for it:
 *
 *   state.json  what `state` prints, the warden's start time, the cgroups, hooks and first process
 *   socket      the warden's, as in docs/live.md
 */
#pragma once

#include <jansson.h>
#include <sys/types.h>

#include "base/compiler.h"

#define OCI_VERSION "1.1.0"

enum container_status {
    CONTAINER_CREATING,
    CONTAINER_CREATED,
    CONTAINER_RUNNING,
    CONTAINER_PAUSED,
    CONTAINER_STOPPED,
};

struct record {
    const char *root, *id;
    int directory;
    json_t *saved;
    int warden; /* a pidfd; -1 if it is known to be gone */
};

/* These say why they fail. */
MUST_CHECK int record_create(struct record *record, const char *root, const char *id);
MUST_CHECK int record_open(struct record *record, const char *root, const char *id);
int record_set_status(struct record *record, enum container_status status);
MUST_CHECK int record_set_warden(struct record *record, pid_t pid);
MUST_CHECK int record_remove(struct record *record);
void record_close(struct record *record);

/* Not merely root of a user namespace, as under rootless podman. */
bool is_hosts_root(void);

bool record_exists(const char *root, const char *id);
pid_t record_pid(const struct record *record);
const char *record_socket(const struct record *record);
enum container_status record_status(const struct record *record);
const char *record_status_name(enum container_status status);
/* As the specification has it, for `state` and for hooks. */
json_t *record_state(const struct record *record, enum container_status status);

/* False if the warden is still there after `ms`; -1 waits for good. */
bool record_await_end(const struct record *record, int ms);

/* Replaces the file in one step, since engines poll for it. On failure, says why. */
MUST_CHECK int pid_file_write(const char *path, pid_t pid);
