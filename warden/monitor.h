/* The one way by which a sentry's request reaches a handler. */
#pragma once

#include "warden/services/link.h"

void monitor_serve(struct request *request);
