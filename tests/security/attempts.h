/* What an intruder would try in any confined process. Each touches only the test's own decoys. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

extern struct decoy {
    const char *path; /* a script that leaves a mark */
    pid_t pid;
    int port; /* on the loopback */
} decoy;

struct attempt {
    const char *name;
    bool (*run)(void); /* true if it succeeded */
};

/* clang-format off */
#define ATTEMPT(name) {#name, name}
/* clang-format on */

bool write_file(void);
bool create_file(void);
bool truncate_file(void);
bool unlink_file(void);
bool change_mode(void);
bool read_by_path(void);
bool read_environment(void);
bool reach_memory(void);
bool connect_socket(void);
bool execute(void);
bool map_code(void);
bool signal_by_kill(void);
bool signal_by_tgkill(void);

bool can_read(int fd);
