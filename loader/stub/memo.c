/* Repeating the sentry's recorded answer to a path lookup. See abi/guest/memo.h. */
#include "loader/stub/stub.h"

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
    for (uint32_t i = 0; i < question->words; i++) {
        if (words[i] != ((const memo_word *)question)[i])
            return false;
    }

    out->memo = *recorded;
    if (out->memo.output_len > sizeof out->output)
        return false;
    for (size_t i = 0; i * sizeof(memo_word) < out->memo.output_len; i++)
        out->output[i] = LOAD_SHARED(words[question->words + i]);
    READ_FENCE();
    return LOAD_SHARED(memos->end) - position <= MEMO_LOG_BYTES - MEMO_BYTES_MAX &&
           version_stands(out->memo.versions[0]) && version_stands(out->memo.versions[1]);
}

int64_t answer_from_memo(const struct mailbox *mailbox, uint32_t nr, const uint64_t args[6])
{
    struct memo_shape shape = LOAD_SHARED(SHARED_GLOBALS->memos.shapes[nr]);
    struct memo_question question;
    struct recollection found;
    size_t size;
    question.nr = nr;
    if (!shape.ignored || args[shape.path] < PAGE_BYTES ||
        !guest_copy_string(question.path, (char *)args[shape.path], MEMO_PATH_MAX, &size) ||
        !memo_ask(&question, size, shape, args, &mailbox->view) || !recollect(&question, &found) ||
        !guest_copy((void *)args[shape.output], found.output, found.memo.output_len))
        return UNANSWERED;
    return found.memo.result;
}
