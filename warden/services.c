#include "warden/services/service.h"

#include <errno.h>

/* One line a service, in the order that they start. Each is defined by its own module. */
#define EACH_SERVICE(X)                                                                            \
    X(live_service)                                                                                \
    X(terminal_service)                                                                            \
    X(stdio_service)                                                                               \
    X(images_service)                                                                              \
    X(rewrite_service)                                                                             \
    X(kill_service)                                                                                \
    X(thawed_time_service)                                                                         \
    X(oom_service)                                                                                 \
    X(recount_service)                                                                             \
    X(proc_file_service)                                                                           \
    X(memory_limits_service)                                                                       \
    X(oversight_service)                                                                           \
    X(memfd_reader_service)                                                                        \
    X(net_service)                                                                                 \
    X(changes_service)                                                                             \
    X(hidden_service)                                                                              \
    X(committed_service)                                                                           \
    X(hint_service)                                                                                \
    X(unsupported_service)                                                                         \
    X(notice_service)                                                                              \
    X(trace_service)

#define DECLARE(name) extern const struct service name;
#define ADDRESS(name) &(name),

EACH_SERVICE(DECLARE)
static const struct service *const services[] = {EACH_SERVICE(ADDRESS)};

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

void services_serve(struct request *request)
{
    for (size_t i = 0; i < started; i++) {
        if (services[i]->serve && services[i]->type == request->type) {
            services[i]->serve(request);
            return;
        }
    }
    link_reply(request, -ENOSYS, NULL, 0, -1);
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
