#include "warden/oversight/learn.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "base/host/descriptor.h"
#include "base/host/file_identity.h"
#include "base/host/message.h"
#include "warden/oversight/oversight.h"
#include "warden/services/plan.h"

#define LEARNT_BYTES_MAX (64 * KIB) /* nobody would read more, and a policy has 1 MiB */

static int file = -1;
static struct file_identity as_read;
static bool is_stream;
static json_t *policy;
static size_t count, bytes;

void learn_start(int fd, json_t *given)
{
    file = fd;
    policy = given;
    is_stream = file_identify(fd, &as_read) < 0 || fcntl(fd, F_GETFL) & O_APPEND;
}

static bool has(json_t *list, const json_t *value)
{
    for (size_t i = 0; i < json_array_size(list); i++)
        if (json_equal(json_array_get(list, i), value))
            return true;
    return json_equal(list, value);
}

/* A key that can be repeated takes one value or a list, and the others are suggested once. */
void learn_suggest(const char *option, const char *value)
{
    json_t *old = json_object_get(policy, option), *new = value ? json_string(value) : json_true();

    if (!policy || !new || has(old, new) || (bytes += strlen(value ?: "")) > LEARNT_BYTES_MAX)
        return json_decref(new);
    count++;
    if (json_is_array(old))
        json_array_append_new(old, new);
    else
        json_object_set_new(policy, option, old && value ? json_pack("[Oo]", old, new) : new);
}

void serve_withheld(struct request *request)
{
    const char *path = request->payload;
    AUTO_BYTES char *glob = word_alloc_zeroed(2 * request->len + 1);

    for (size_t i = 0, len = 0; i < request->len; i++) {
        if (strchr("*?[\\", path[i]))
            glob[len++] = '\\';
        glob[len++] = path[i];
    }
    learn_suggest("show", glob);
}

/* The file may be the user's own work, so a full disk must not leave half of it. */
static int replace_text(const char *text, off_t len)
{
    int error = posix_fallocate(file, 0, len);

    return error ? -error : pwrite(file, text, len, 0) != len || ftruncate(file, len) ? -errno : 0;
}

int learn_finish(void)
{
    const char *path = options->learn;

    if (!policy || (!count && as_read.size && !is_stream))
        return 0;
    if (!is_stream && !file_is_unchanged(file, &as_read))
        return complain(-ESTALE, "--learn %s: it changed during the run, and is left so", path);

    char *text = word_printf("%s\n", json_dumps(TAKE(policy), JSON_INDENT(2) | JSON_ENSURE_ASCII));
    int error = is_stream ? write_patiently(file, text, strlen(text))
                          : replace_text(text, (off_t)strlen(text));

    if (count && !error)
        notice("--learn added %zu setting%s to %s%s; the sandbox chose them, so read it first",
               count, count > 1 ? "s" : "", path, bytes > LEARNT_BYTES_MAX ? ", and no more" : "");
    return error ? complain_errno(error, "--learn %s", path) : 0;
}
