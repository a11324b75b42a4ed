/* Command rules, questions and the audit log. */
#pragma once

#include "warden/services/service.h"

extern const struct service oversight_service;
void serve_oversight(struct request *request);
