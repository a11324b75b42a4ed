/* A sentry that never hands over its changes. */
#include <poll.h>
#include <stddef.h>

void __wrap_changes_send_last(void);

void __wrap_changes_send_last(void)
{
    for (;;)
        ppoll(NULL, 0, NULL, NULL);
}
