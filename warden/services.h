/* Each of these tells every service. */
#pragma once

#include "warden/services/service.h"

MUST_CHECK int services_start(struct service_setup *setup);
void services_suspend(void);
void services_resume(void);
bool services_signal(int signal);
void services_finish(void);
