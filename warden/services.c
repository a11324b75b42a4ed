#include "warden/services.h"

#include "warden/changes/changes.h"
#include "warden/clients.h"
#include "warden/net/service.h"
#include "warden/oversight/service.h"
#include "warden/services/requests.h"
#include "warden/terminal/terminal.h"

/* In the order that they start. */
static const struct service *const services[] = {
    &live_service, &terminal_service, &stdio_service,     &rewrite_service, &oversight_service,
    &net_service,  &changes_service,  &committed_service, &hint_service,
};

static size_t started;

int services_start(struct service_setup *setup)
{
    for (; started < ARRAY_SIZE(services); started++) {
        int error = services[started]->start ? services[started]->start(setup) : 0;
        if (error)
            return error;
    }
    return 0;
}

void services_suspend(void)
{
    for (size_t i = started; i-- > 0;)
        if (services[i]->suspend)
            services[i]->suspend();
}

void services_resume(void)
{
    for (size_t i = 0; i < started; i++)
        if (services[i]->resume)
            services[i]->resume();
}

bool services_signal(int signal)
{
    for (size_t i = 0; i < started; i++)
        if (services[i]->signal && services[i]->signal(signal))
            return true;
    return false;
}

void services_finish(void)
{
    while (started > 0)
        if (services[--started]->finish)
            services[started]->finish();
}
