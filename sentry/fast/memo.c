/* Recording memos (abi/guest/memo.h). Each depends on the path resolution just made. */
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/syscall.h>

#include "sentry/fast/fast_paths.h"
#include "sentry/task/syscall_table.h"

static uint64_t log_end = MEMO_LOG_BYTES; /* so that an index of zeroes points at nothing */

/* No call has its output first, so an `output` of 0 is none. */
static struct memo_shape shape_of(const struct syscall *call)
{
    struct memo_shape shape = {0};
    for (size_t i = 0; i < ARRAY_SIZE(call->args); i++) {
        struct arg_kind kind = call->args[i];
        shape.path = kind.in ? i : shape.path;
        shape.output = kind.out ? i : shape.output;
        shape.ignored |= (kind.in || kind.out || !kind.format) << i;
    }
    return shape;
}

static void write_memo(const struct memo *memo, const struct memo_question *question,
                       const void *output)
{
    struct shared_memos *memos = &SHARED_GLOBALS->memos;
    size_t question_len = question->words * sizeof(memo_word);
    uint64_t position = log_end;
    char *at = memos->log + position % MEMO_LOG_BYTES;
    log_end += align_up(sizeof *memo + question_len + memo->output_len, 32);
    /* What runs past the end of the log lies in the margin, and the next starts from the front. */
    if (log_end / MEMO_LOG_BYTES != position / MEMO_LOG_BYTES)
        log_end -= log_end % MEMO_LOG_BYTES;

    STORE_SHARED(memos->end, log_end);
    WRITE_FENCE();
    at = mempcpy(mempcpy(at, memo, sizeof *memo), question, question_len);
    memcpy(at, output, memo->output_len);
    STORE_SHARED(memos->index[memo_slot(question)], (uint32_t)position);
}

/* Other errors may pass by themselves. EINVAL is what readlink says of anything but a link. */
static bool is_lasting(unsigned nr, long result)
{
    return result >= 0 || result == -ENOENT || result == -ENOTDIR ||
           (result == -EINVAL && (nr == SYS_readlink || nr == SYS_readlinkat));
}

void memo_record(struct task *t, long result)
{
    if (!is_lasting(t->nr, result) || !t->trail.ended || t->trail.spoiled)
        return;
    struct memo_shape shape = shape_of(syscall_find(t->nr));
    struct memo_question question = {.nr = t->nr};
    long len = copy_string_in(question.path, t->args[shape.path].ptr, MEMO_PATH_MAX);
    /* A descriptor's number does not say which directory it is. */
    if (len < 0 || (shape.path && t->args[0].i != AT_FDCWD && question.path[0] != '/') ||
        !memo_ask(&question, len + 1, shape, &t->args[0].ul, &t->view))
        return;

    size_t size = 0;
    const void *output =
        result >= 0 && shape.output ? guest_written(t->args[shape.output].ptr, &size) : "";
    if (!output || size > MEMO_OUTPUT_MAX)
        return;
    struct memo memo = {{t->trail.versions[0], t->trail.versions[1]}, (int32_t)result, size};
    write_memo(&memo, &question, output);
    STORE_SHARED(SHARED_GLOBALS->memos.shapes[t->nr], shape);
}
