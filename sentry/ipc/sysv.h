/* System V shared memory, semaphores and message queues, with Linux's default limits. */
#pragma once

#include "base/text.h"
#include "sentry/task/task.h"

#define SHM_SEGMENTS_MAX   4096
#define SHM_BYTES_MAX      (UINT64_MAX - 16 * MIB)
#define SEM_SETS_MAX       32000
#define SEM_PER_SET_MAX    32000
#define SEM_TOTAL_MAX      1024000000
#define SEM_OPERATIONS_MAX 500
#define MSG_QUEUES_MAX     32000
#define MSG_BYTES_MAX      8192
#define MSG_QUEUE_BYTES    16384

extern const struct lifecycle_ops ipc_lifecycle;

MUST_CHECK int shm_inherit(struct process *child, const struct process *parent);
void shm_detach_all(struct process *process);
/* If a process that was killed for want of memory has left it full, removes segments of its. */
void shm_shed(pid_t victim);
void sem_undo_all(struct process *process);

/* The files of /proc/sysvipc. */
void shm_show(struct text *out);
void sem_show(struct text *out);
void msg_show(struct text *out);
