#include "warden/limits/report.h"

#include <errno.h>
#include <jansson.h>
#include <stdarg.h>

#include "base/host/descriptor.h"
#include "base/host/message.h"
#include "warden/limits/oom.h"
#include "warden/services/plan.h"

#define NAMES_MAX 1024 /* in each tally; any more are counted together */
#define COUNT_MAX ((uint64_t)1 << 53)

const char *const outcome_names[] = {
    [OUTCOME_EXITED] = "exited",     [OUTCOME_SIGNALED] = "signaled", [OUTCOME_TIMEOUT] = "timeout",
    [OUTCOME_CPU_TIME] = "cpu-time", [OUTCOME_MEMORY] = "memory",     [OUTCOME_OUTPUT] = "output",
    [OUTCOME_ERROR] = "error",
};

static FILE *file;
static json_t *denied, *unsupported; /* each maps a name to a count */

int report_start(int fd)
{
    if (fd < 0 || !(file = fdopen(fd, "w")))
        return complain_errno(fd < 0 ? fd : -errno, "--report %s", options->report);
    denied = json_object();
    unsupported = json_object();
    return 0;
}

static void tally(json_t *counts, const char *given, uint64_t count)
{
    if (!file)
        return;

    AUTO_BYTES char *name = word_printable(given);
    bool fits = json_object_get(counts, name) || json_object_size(counts) < NAMES_MAX;
    const char *key = fits ? name : "(others)";
    count = MIN(count, COUNT_MAX) + json_integer_value(json_object_get(counts, key));
    json_object_set_new(counts, key, json_integer((json_int_t)MIN(count, COUNT_MAX)));
}

void report_denied(const char *format, ...)
{
    char name[512];
    va_list args;

    va_start(args, format);
    vsnprintf(name, sizeof name, format, args);
    va_end(args);
    tally(denied, name, 1);
}

void serve_unsupported(struct request *request)
{
    struct unsupported_request call = *(const struct unsupported_request *)request->payload;

    call.name[sizeof call.name - 1] = '\0';
    tally(unsupported, call.name, call.count);
}

static double seconds(nanos time)
{
    nanos micros = time / MICROSECOND;
    return (double)micros / 1e6;
}

int report_write(const struct ending *ending)
{
    if (!file)
        return 0;

    json_t *report = json_pack(
        "{ss si so sf sf sI sI so so}", "outcome", outcome_names[ending->outcome], "exit_code",
        ending->status, "signal", ending->signal ? json_integer(ending->signal) : json_null(),
        "wall_s", seconds(ending->wall_time), "cpu_s", seconds(ending->cpu_time),
        "peak_memory_bytes", (json_int_t)ending->peak_memory, "oom_kills",
        (json_int_t)oom_toll.kills, "denied", denied, "unsupported", unsupported);
    bool failed = json_dumpf(report, file, JSON_REAL_PRECISION(12)) || fputc('\n', file) == EOF;
    json_decref(report);
    return fclose(TAKE(file)) || failed ? complain_errno(-errno, "--report %s", options->report)
                                        : 0;
}
