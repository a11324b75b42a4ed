/* The small services: their handlers, for the table in warden/monitor.c, and what else they offer.
 */
#pragma once

#include "warden/services/link.h"

struct pack_source;

void serve_kill(struct request *request);
void serve_memfd_reader(struct request *request);
void serve_memory_limits(struct request *request);
void serve_mend_pack(struct request *request);
void serve_missed(struct request *request);
void serve_notice(struct request *request);
void serve_proc_file(struct request *request);
void serve_recount(struct request *request);
void serve_rewrite(struct request *request);
void serve_stdio(struct request *request);
void serve_thawed_time(struct request *request);
void serve_trace(struct request *request);
void serve_watch(struct request *request);

/* For the end of the run. */
void give_hint(void);
/* It is ending, so the sentry must wait for no mending. */
void mending_abandon(void);

/*
 * Has cordon-import import the open file `source`, and leave `link` in the store. With -1 and "",
 * it imports the pack again, in place, if a file is damaged. On failure, says why. 0 or -errno.
 */
MUST_CHECK int importer_run(const struct pack_source *origin, int source, const char *link);

/* cordon shares its streams' descriptions with the caller, and so may not make them non-blocking.
 */

/* reopen_nonblocking, with the access that `fd` has. -EINVAL unless it is a pipe. */
MUST_CHECK int reopen_pipe(int fd);
