/*
 * The sentry's side of the fast paths (docs/fast-paths.md): it hands out leases and memos, and
 * replays journals. All three lie in the arena, so it copies and checks whatever it reads back.
 */
#pragma once

#include "sentry/task/lifecycle.h"

/* Before any guest runs. Without it, nothing else here does anything. */
void fast_paths_init(void);

/* After a call of the task's own has its result: gives its stub what may spare the next one. */
void fast_paths_after_call(struct task *t, long result);

/*
 * Before a read of `len` bytes, which would be quicker from a lent descriptor if it is large or one
 * of many. Returns 0 to go on with the read, or else the call's result: it is to be made again.
 */
int task_lend_for_read(struct task *t, struct file *file, size_t len);

/* memo.c. After a FAST_MEMO call: records its answer, if it is one that the stub may repeat. */
void memo_record(struct task *t, long result);

/* journal.c. Lets the thread write down closes and, if it has a use for that, writes. */
void journal_open(struct host_thread *host, uint32_t size); /* 0 if it only closes */
/* Empties it, as the thread begins a call to the sentry. */
void journal_rewind(struct host_thread *host);
/* Makes every call that a guest has written down. That may close descriptors of any process. */
void journals_replay(void);
extern const struct lifecycle_ops journal_lifecycle;
