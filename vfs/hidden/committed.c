#include "vfs/hidden/committed.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <unistd.h>

#include "abi/warden/client.h"
#include "base/heap.h"
#include "vfs/hidden/shares.h"

/* The whole sandbox waits, and a stranger's repository can make the helper wait for ever. */
#define PATIENCE_SECONDS 10

static int helper = -1;
static bool given_up;

static void give_up(void)
{
    if (helper >= 0)
        close(helper);
    helper = -1;
    given_up = true;
    warden_notice("cannot read what git has committed, so secrets that it tracks stay hidden");
}

static bool receive(void *buffer, size_t size)
{
    for (size_t done = 0; done < size;) {
        int ready = ppoll(&(struct pollfd){.fd = helper, .events = POLLIN}, 1,
                          &(struct timespec){.tv_sec = PATIENCE_SECONDS}, NULL);
        ssize_t len = ready > 0 ? read(helper, (char *)buffer + done, size - done) : ready;

        if (!len || (len < 0 && errno != EINTR))
            return false;
        done += MAX(len, 0);
    }
    return true;
}

/* Into nothing if there is no memory, so that the next answer is still understood. */
static bool receive_file(struct committed *out)
{
    char spare[4 * KIB];

    if ((out->bytes = heap_alloc(out->size + 1)))
        return receive(out->bytes, out->size);
    out->kind = COMMITTED_NOTHING;
    for (size_t len; (len = MIN(out->size, sizeof spare)); out->size -= len)
        if (!receive(spare, len))
            return false;
    return true;
}

static bool send_all(struct iovec part)
{
    for (size_t done = 0; done < part.iov_len;) {
        ssize_t len = write(helper, (char *)part.iov_base + done, part.iov_len - done);

        if (len < 0 && errno != EINTR)
            return false;
        done += MAX(len, 0);
    }
    return true;
}

static bool exchange(const struct iovec *parts, size_t count, struct committed *out)
{
    struct committed_answer answer;

    if (helper < 0 && warden_ask(REQUEST_COMMITTED, &(struct warden_exchange){.reply_fd = &helper}))
        return false;
    while (count--)
        if (!send_all(*parts++))
            return false;
    if (!receive(&answer, sizeof answer) || answer.kind > COMMITTED_FILE ||
        answer.size > COMMITTED_FILE_MAX)
        return false;
    *out = (struct committed){answer.kind, .size = answer.size, .unchanged = answer.unchanged};
    return answer.kind != COMMITTED_FILE || receive_file(out);
}

static struct committed ask(const struct iovec *parts, size_t count)
{
    struct committed answer = {0};

    if (given_up || exchange(parts, count, &answer))
        return answer;
    give_up();
    heap_free(answer.bytes);
    return (struct committed){0};
}

/* `tree_len` bytes of `path` are those of the working tree. */
static struct committed ask_about(const struct host_path *path, size_t tree_len)
{
    struct committed_message question;

    memcpy(question.strings, path->text, path->len + 1);
    return ask(&(struct iovec){&question, committed_question_finish(&question, tree_len)}, 1);
}

struct committed committed_at(const struct host_file *file)
{
    struct host_path path;

    if (given_up || host_path_of(file, NULL, &path))
        return (struct committed){0};
    for (size_t len = path.len; file->parent; file = file->parent) {
        len -= strlen(file->name) + 1;
        if (strcmp(file->name, ".git") == 0)
            break;
        if (host_probe(file->parent, ".git", NULL) == 0)
            return ask_about(&path, len);
    }
    return (struct committed){0};
}

struct committed committed_update_index(const struct iovec files[3])
{
    struct committed_question question = {
        .index_sizes = {files[0].iov_len, files[1].iov_len, files[2].iov_len}};

    return ask((struct iovec[]){{&question, sizeof question}, files[0], files[1], files[2]}, 4);
}
