/* The sentry's side of abi/guest/memo.h. Each memo depends on the path resolution just made. */
#pragma once

#include "sentry/task/task.h"
#include "vfs/core/version.h"

/* After a FAST_MEMO call that changed nothing: records its answer, if it is one that the stub may
 * repeat. */
void memo_record(struct task *t, long result);
