#include "sentry/fast/memo.h"

#include <errno.h>
#include <string.h>

#include "vfs/core/fd_table.h"

static uint64_t log_end = MEMO_LOG_BYTES; /* so that an index of zeroes points at nothing */

/* The question that the task's call asked. False if its answer can have no memo. */
static bool question_of(struct task *t, struct memo_question *out)
{
    struct memo_shape shape = memo_shape(t->nr);
    if (!t->trail.ended || t->trail.spoiled)
        return false;
    long len = copy_string_in(out->path, t->args[shape.path].ptr, MEMO_PATH_MAX);
    if (len < 0 || !memo_ask(out, len + 1, t->nr, &t->args[0].ul, &t->view))
        return false;
    int dir_fd = memo_directory_fd(out, shape, &t->args[0].ul);
    const struct file *dir = fd_lookup(t->caller.fds, dir_fd);
    if (dir)
        out->start = place_of(dir->dentry);
    return dir || dir_fd == MEMO_CWD;
}

struct answer {
    long result;
    const void *output;
    size_t output_len;
};

static void write_memo(const struct memo_question *question, const struct trail *trail,
                       struct answer answer)
{
    struct shared_memos *memos = &SHARED_GLOBALS->memos;
    struct memo memo = {.result = (int32_t)answer.result, .output_len = answer.output_len};
    memcpy(memo.versions, trail->versions, sizeof memo.versions);
    size_t question_len = question->words * sizeof(memo_word);
    uint64_t position = log_end;
    char *at = memos->log + position % MEMO_LOG_BYTES;
    log_end += align_up(sizeof memo + question_len + memo.output_len, 32);
    /* What runs past the end of the log lies in the margin, and the next starts from the front. */
    if (log_end / MEMO_LOG_BYTES != position / MEMO_LOG_BYTES)
        log_end -= log_end % MEMO_LOG_BYTES;

    STORE_SHARED(memos->end, log_end);
    WRITE_FENCE();
    at = mempcpy(mempcpy(at, &memo, sizeof memo), question, question_len);
    if (memo.output_len)
        memcpy(at, answer.output, memo.output_len);
    STORE_SHARED(memos->index[memo_slot(question)], (uint32_t)position);
}

/* Other errors may pass by themselves. EINVAL is what readlink says of anything but a link. */
static bool is_lasting(unsigned nr, long result)
{
    return result >= 0 || result == -ENOENT || result == -ENOTDIR ||
           (result == -EINVAL && (nr == __NR_readlink || nr == __NR_readlinkat));
}

void memo_record(struct task *t, long result)
{
    struct memo_shape shape = memo_shape(t->nr);
    struct memo_question question;
    struct answer answer = {.result = result};
    if (!is_lasting(t->nr, result) || !question_of(t, &question))
        return;
    if (result >= 0 && shape.output != MEMO_NO_ARG) {
        answer.output = guest_written(t->args[shape.output].ptr, &answer.output_len);
        if (!answer.output || answer.output_len > MEMO_OUTPUT_MAX)
            return;
    }
    write_memo(&question, &t->trail, answer);
}
