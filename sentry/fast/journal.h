/* The sentry's side of abi/guest/journal.h. */
#pragma once

#include "sentry/platform/host.h"

/* Lets the thread write calls down. It must have its descriptor table to itself. */
void journal_open(struct host_thread *host);
/* Stops that, and makes those that it has been told were made. The thread may be running. */
void journal_close(struct host_thread *host);
/* Empties it, as the thread begins a call to the sentry. */
void journal_rewind(struct host_thread *host);

/* Makes every call that a guest has written down. That may close descriptors of any process. */
void journals_replay(void);

extern const struct lifecycle_ops journal_lifecycle;
