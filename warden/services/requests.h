/* The handlers in this folder, for the table in warden/monitor.c. */
#pragma once

#include "warden/services/service.h"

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

extern const struct service hint_service, rewrite_service, stdio_service;
