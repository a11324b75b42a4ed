/* Polling before a sleep: for about what sleeping costs, and ever more rarely while that fails. */
#include "loader/stub/stub.h"

#define SPIN_BACKOFF_MAX 256

bool spin_until(struct thread *thread, uint64_t ticks, bool (*done)(const void *), const void *what)
{
    if (thread->spins_to_skip) {
        thread->spins_to_skip--;
        return false;
    }
    for (uint64_t start = cpu_ticks(); cpu_ticks() - start < ticks;) {
        if (done(what)) {
            thread->spin_backoff = 0;
            return true;
        }
        cpu_relax();
    }
    thread->spins_to_skip = thread->spin_backoff =
        MIN(2 * thread->spin_backoff + 1, SPIN_BACKOFF_MAX);
    return false;
}
