/*
 * The helper answers one question at a time. Nothing runs in the background: whoever wants an
 * answer moves the bytes of the question that is under way, its own or another's, as far as they
 * will go. So a call that ends while it is parked leaves nothing to undo.
 *
 * The helper has read a stranger's repository, so it may say anything, or nothing for ever.
 */
#include "vfs/hidden/committed.h"

#include <errno.h>
#include <poll.h>
#include <string.h>

#include "abi/warden/client.h"
#include "base/call.h"
#include "base/heap.h"
#include "vfs/hidden/shares.h"
#include "vfs/stream/host_io.h"

#define PATIENCE (10 * SECOND)

static struct host_stream helper;
static struct wait_queue helper_ready;
static bool given_up;

static struct exchange {
    uint64_t key; /* a hash of the question, or 0 if there is none */
    struct text question;
    struct committed_answer answer;
    char *file;
    struct io unsent, head, body; /* what is left to move of those three */
    nanos deadline;
} current;

static void end_exchange(void)
{
    text_release(&current.question);
    heap_free(current.file);
    current = (struct exchange){0};
    wait_wake(&helper_ready, WAIT_ANY);
}

static void lose_patience(struct timer *timer)
{
    wait_wake(&helper_ready, WAIT_ANY);
}

/* What there is no memory for is read into nothing, so that the next answer is understood. */
static int transfer(struct io *io)
{
    char spare[4 * KIB];

    while (io->left) {
        struct io nothing = io_local(spare, MIN(io->left, sizeof spare));
        long len = io == &current.unsent
                       ? host_stream_write(&helper, io, NULL)
                       : host_stream_read(&helper,
                                          io == &current.body && !current.file ? &nothing : io, 0);

        if (len <= 0)
            return len ? (int)len : -EPIPE;
        io_seek(io, io->done + nothing.done);
        current.deadline = time_now() + PATIENCE;
    }
    return 0;
}

/* 0 once the answer is whole. -EAGAIN until then, or any other error for good. */
static int advance(void)
{
    const struct committed_answer *answer = &current.answer;
    int error = transfer(&current.unsent) ?: transfer(&current.head);

    if (error || answer->kind > COMMITTED_FILE || answer->size > COMMITTED_FILE_MAX)
        return error ?: -EPROTO;
    if (answer->kind == COMMITTED_FILE && !current.file && !current.body.done) {
        current.file = heap_alloc(answer->size + 1);
        current.body = io_local(current.file, answer->size);
    }
    return transfer(&current.body);
}

static int await_answer(bool may_park)
{
    static struct timer patience = {.fire = lose_patience};
    int error;

    while ((error = advance()) == -EAGAIN && time_now() < current.deadline) {
        struct pollfd ready = {helper.watch.fd, current.unsent.left ? POLLOUT : POLLIN, 0};
        struct timespec left = nanos_to_timespec(MAX(current.deadline - time_now(), 0));

        if (may_park) {
            timer_arm(&patience, current.deadline);
            return call_wait_uninterruptible(&helper_ready);
        }
        ppoll(&ready, 1, &left, NULL);
    }
    return error;
}

static int start_helper(bool may_park)
{
    int fd = -1;
    long error = (may_park ? warden_await : warden_ask)(REQUEST_COMMITTED,
                                                        &(struct warden_exchange){.reply_fd = &fd});

    if (fd >= 0)
        host_stream_init(&helper, fd, HOST_SOCKET, &helper_ready);
    return fd >= 0 ? 0 : error ? (int)error : -ENFILE;
}

static int begin_exchange(uint64_t key, const struct iovec *parts, size_t count)
{
    end_exchange();
    for (size_t i = 0; i < count; i++)
        text_append(&current.question, parts[i].iov_base, parts[i].iov_len);
    if (current.question.failed)
        return -ENOMEM;
    current.key = key;
    current.unsent = io_local(current.question.data, current.question.len);
    current.head = io_local(&current.answer, sizeof current.answer);
    current.deadline = time_now() + PATIENCE;
    return 0;
}

/* `key` tells apart the versions of a file, whose questions are the same. */
static int ask(uint64_t key, const struct iovec *parts, size_t count, bool may_park,
               struct committed *out)
{
    if (given_up)
        return 0;
    may_park &= current_call != NULL;
    for (size_t i = 0; i < count; i++)
        key = hash_bytes(parts[i].iov_base, parts[i].iov_len, key) | 1;

    int error = !helper.queue ? start_helper(may_park) : current.key ? await_answer(may_park) : 0;

    if (!error && current.key != key)
        error = begin_exchange(key, parts, count) ?: await_answer(may_park);
    if (call_is_wait(error) || error == -ENOMEM)
        return error == -ENOMEM ? 0 : error;
    if ((given_up = error))
        warden_notice("cannot read what git has committed, so secrets that it tracks stay hidden");
    else if (current.answer.kind != COMMITTED_FILE || current.file)
        *out = (struct committed){current.answer.kind, TAKE(current.file), current.answer.size,
                                  current.answer.unchanged};
    end_exchange();
    return 0;
}

int committed_at(const struct host_file *file, bool may_park, struct committed *out)
{
    struct committed_message question;
    struct host_path path;

    if (given_up || host_path_of(file, NULL, &path))
        return 0;

    size_t tree_len = path.len;

    for (const struct host_file *at = file; at->parent && strcmp(at->name, ".git") != 0;
         at = at->parent) {
        tree_len -= strlen(at->name) + 1;
        if (host_probe(at->parent, ".git", NULL) == 0) {
            memcpy(question.strings, path.text, path.len + 1);
            return ask(file->stamp,
                       &(struct iovec){&question, committed_question_finish(&question, tree_len)},
                       1, may_park, out);
        }
    }
    return 0;
}

int committed_update_index(const struct iovec files[3], struct committed *out)
{
    struct committed_question question = {
        .index_sizes = {files[0].iov_len, files[1].iov_len, files[2].iov_len}};

    return ask(0, (struct iovec[]){{&question, sizeof question}, files[0], files[1], files[2]}, 4,
               true, out);
}
