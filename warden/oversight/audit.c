#include "warden/oversight/audit.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/host/message.h"
#include "warden/limits/report.h"
#include "warden/services/plan.h"

#define AUDIT_BYTES_MAX GIB /* from one run, so that a guest cannot fill the host's disk */
#define REPLACEMENT     "\xef\xbf\xbd"

void (*audit_failed)(const char *why);
static int file = -1;
static uint64_t written;
static bool is_stream, lost;

json_t *json_from_bytes(const char *bytes, size_t len)
{
    bool ambiguous = memmem(bytes, len, REPLACEMENT, strlen(REPLACEMENT));
    json_t *string = ambiguous ? NULL : json_stringn(bytes, len);
    if (string)
        return string;

    char *text = word_alloc(len * strlen(REPLACEMENT "ff") + 1), *end = text;
    for (size_t i = 0; i < len; i++) {
        if (bytes[i] & 0x80)
            end += sprintf(end, REPLACEMENT "%02x", (uint8_t)bytes[i]);
        else
            *end++ = bytes[i];
    }
    string = json_stringn(text, end - text);
    free(text);
    return string;
}

json_t *json_from_text(const char *text)
{
    return json_from_bytes(text, strlen(text));
}

bool audit_has_failed(void)
{
    return lost;
}

static json_t *timestamp(void)
{
    struct timespec now = nanos_to_timespec(time_real());
    struct tm parts;
    char seconds[32];

    strftime(seconds, sizeof seconds, "%FT%T", gmtime_r(&now.tv_sec, &parts));
    return json_sprintf("%s.%06ldZ", seconds, now.tv_nsec / MICROSECOND);
}

/* One write a line, so that runs may share a file. A line is whole, or is taken back. */
static int append_line(char *line)
{
    size_t len = strlen(line) + 1;

    if ((written += len) > AUDIT_BYTES_MAX)
        return -EFBIG;
    line[len - 1] = '\n';
    if (is_stream)
        return write_patiently(file, line, len);
    ssize_t count = write(file, line, len);
    if (count < 0)
        return -errno;
    if ((size_t)count < len && ftruncate(file, lseek(file, 0, SEEK_CUR) - count))
        return -EIO;
    return (size_t)count < len ? -ENOSPC : 0;
}

static int record(const char *event, json_t *fields)
{
    json_t *all = json_pack("{so ss}", "time", timestamp(), "event", event);
    char *line = json_object_update_new(all, fields) ? NULL : json_dumps(all, JSON_ENSURE_ASCII);
    int error = line ? append_line(line) : -ENOMEM;

    free(line);
    json_decref(all);
    lost |= error != 0;
    return error;
}

void audit_write(const char *event, json_t *fields)
{
    if (file < 0 || lost)
        return json_decref(fields);
    int error = record(event, fields);
    if (error)
        audit_failed(
            word_printf("--audit %s: %s; the run was ended", options->audit, strerror(-error)));
}

void audit_refusal(json_t *fields, const char *reason)
{
    json_object_set_new(fields, "reason", json_from_text(reason));
    audit_write("refusal", fields);
}

int audit_start(int fd)
{
    file = fd;
    is_stream = lseek(file, 0, SEEK_CUR) < 0;

    int error = MIN(file, 0) ?: record("start", json_pack("{si}", "version", 1));

    return error ? complain_errno(error, "--audit %s", options->audit) : 0;
}

int audit_close(const struct ending *ending)
{
    if (file < 0 || lost)
        return lost ? -EIO : 0;

    const char *outcome = outcome_names[ending->outcome];
    bool at_limit = ending->outcome >= OUTCOME_TIMEOUT && ending->outcome <= OUTCOME_OUTPUT;
    int error = at_limit ? record("limit", json_pack("{ss}", "limit", outcome)) : 0;
    error =
        error
            ?: record("end", json_pack("{ss si}", "outcome", outcome, "exit_code", ending->status));
    close(file);
    file = -1;
    return error ? complain_errno(error, "--audit %s", options->audit) : 0;
}
