/* Repeating the sentry's recorded answer to a path lookup. See abi/guest/memo.h. */
#include "loader/stub/lease.h"

static bool asks_the_same(const memo_word *recorded, const struct memo_question *question)
{
    const memo_word *asked = (const memo_word *)question;
    for (uint32_t i = 0; i < question->words; i++) {
        if (recorded[i] != asked[i])
            return false;
    }
    return true;
}

/* A copy, so that nothing reaches the guest until the log is known not to have wrapped over it. */
struct recollection {
    struct memo memo;
    memo_word output[MEMO_OUTPUT_MAX / sizeof(memo_word)];
};

static bool recollect(const struct memo_question *question, struct recollection *out)
{
    const struct shared_memos *memos = &SHARED_GLOBALS->memos;
    uint32_t low_bits = LOAD_SHARED(memos->index[memo_slot(question)]);
    uint64_t end = LOAD_SHARED(memos->end);
    uint64_t position = end - (uint32_t)(end - low_bits);
    const struct memo *recorded = (const struct memo *)(memos->log + position % MEMO_LOG_BYTES);
    const memo_word *words = (const memo_word *)(recorded + 1);
    if (!low_bits || !asks_the_same(words, question))
        return false;

    out->memo = *recorded;
    if (out->memo.output_len > sizeof out->output)
        return false;
    for (size_t i = 0; i * sizeof(memo_word) < out->memo.output_len; i++)
        out->output[i] = LOAD_SHARED(words[question->words + i]);
    READ_FENCE();
    return LOAD_SHARED(memos->end) - position <= MEMO_LOG_BYTES - MEMO_BYTES_MAX &&
           version_stands(out->memo.versions[0]) && version_stands(out->memo.versions[1]);
}

/* A file's device and number never change, so a lease that has lapsed will do. */
static bool locate_descriptor(struct holding *held, unsigned fd, struct memo_place *place)
{
    if (!held->mailbox->fds || fd >= LEASED_FDS)
        return false;
    lease_hold(held, fd);
    if (held->lease)
        *place = (struct memo_place){held->lease->stat[0], held->lease->stat[1]};
    lease_let_go(held);
    return held->lease;
}

bool answer_from_memo(struct mailbox *mailbox, uint32_t nr, const uint64_t args[6], long *result)
{
    struct holding held = {.mailbox = mailbox};
    struct memo_shape shape = memo_shape(nr);
    struct memo_question question;
    size_t size;
    if (args[shape.path] < PAGE_BYTES ||
        !guest_copy_string(question.path, (char *)args[shape.path], MEMO_PATH_MAX, &size) ||
        !memo_ask(&question, size, nr, args, &mailbox->view))
        return false;
    int dir_fd = memo_directory_fd(&question, shape, args);
    if (dir_fd != MEMO_CWD && !locate_descriptor(&held, dir_fd, &question.start))
        return false;

    struct recollection found;
    if (!recollect(&question, &found) ||
        (found.memo.output_len &&
         !guest_copy((void *)args[shape.output], found.output, found.memo.output_len)))
        return false;
    *result = found.memo.result;
    return true;
}
