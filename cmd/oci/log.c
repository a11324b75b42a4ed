#include "cmd/oci/log.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "base/host/message.h"
#include "base/host/status.h"

static int log_file = -1, parent = -1, child = -1;
static bool as_json;

static void write_entry(const char *level, const char *text)
{
    char now[sizeof "2000-01-01T00:00:00Z"];
    json_auto_t *message = json_string(text) ?: json_string(word_printable(text));

    strftime(now, sizeof now, "%FT%TZ", gmtime(&(time_t){time(NULL)}));

    char *quoted = json_dumps(message, JSON_ENCODE_ANY | JSON_ENSURE_ASCII);

    if (quoted && as_json)
        dprintf(log_file, "{\"level\":\"%s\",\"msg\":%s,\"time\":\"%s\"}\n", level, quoted, now);
    else if (quoted)
        dprintf(log_file, "time=\"%s\" level=%s msg=%s\n", now, level, quoted);
    free(quoted);
}

/* A notice never goes to stderr, which may be the container's. */
static bool divert(const char *line, bool is_notice)
{
    char text[PATH_MAX];

    snprintf(text, sizeof text, "%.*s", (int)strlen(line) - 1, line);
    if (parent >= 0 && !is_notice)
        return send(parent, text, strlen(text) + 1, MSG_NOSIGNAL) > 0;
    if (log_file >= 0)
        write_entry(is_notice ? "warning" : "error", text);
    return is_notice;
}

int log_start(const struct invocation *given)
{
    messaging.divert = divert;
    if (given->log_format && !word_among(given->log_format, "text", "json"))
        return complain(-EINVAL, "--log-format is text or json, not '%s'", given->log_format);
    as_json = word_among(given->log_format, "json");
    if (given->log &&
        (log_file = open(given->log, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0644)) < 0)
        return complain_errno(-errno, "--log %s", given->log);
    return 0;
}

pid_t log_fork(void)
{
    int pair[2];
    pid_t pid = socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) ? -1 : fork();

    if (pid < 0)
        return complain_errno(-errno, "cannot start a process");
    close(pair[pid ? 1 : 0]);
    if (pid) {
        child = pair[0];
    } else {
        parent = pair[1];
        setsid();
    }
    return pid;
}

/* An empty message. */
void log_ready(void)
{
    send(parent, "", 1, MSG_NOSIGNAL);
    close(parent);
    parent = -1;
}

int log_await_ready(pid_t pid)
{
    char text[PATH_MAX] = "";
    const char *why = "the sandbox ended without a word";
    int status = 0;

    while (TEMP_FAILURE_RETRY(recv(child, text, sizeof text - 1, 0)) > 0) {
        if (!text[0])
            return close(child), 0;
        why = word_printf("%s", text);
    }
    waitpid(pid, &status, 0);
    status = status_of_failure(status, OCI_FAILED);

    /* Engines choose their own exit status by these words of runc's. */
    return complain(status, "%s%s", why,
                    status == STATUS_NOT_FOUND        ? " (executable file not found in $PATH)"
                    : status == STATUS_CANNOT_EXECUTE ? " (permission denied)"
                                                      : "");
}
