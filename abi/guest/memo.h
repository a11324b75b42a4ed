/*
 * Memos: the recorded answers of calls that look a path up and change nothing. The sentry writes
 * them to a log that wraps round, and the stub repeats one for the same question while the counters
 * that it names stand. The sentry never reads them back.
 */
#pragma once

#include "abi/guest/lease.h"

#define MEMO_PATH_MAX   240
#define MEMO_OUTPUT_MAX 256
#define MEMO_INDEX_SIZE 4096
#define MEMO_LOG_BYTES  (212 * KIB)

/* Which of a call's arguments are what, by the kinds that the syscall table gives them. */
struct memo_shape {
    _Alignas(4) uint8_t path;
    uint8_t output;
    uint8_t ignored; /* a bit for each that is no number; 0 until the call has had a memo */
};

/* Who is asking, and from where: digests of the credentials, the root and the working directory. */
struct memo_view {
    uint64_t absolute, relative; /* for paths of each kind */
};

struct memo_question {
    uint64_t view;
    uint32_t numbers[5];
    uint16_t nr, words;           /* of the whole question, up to the end of the path */
    char path[MEMO_PATH_MAX + 8]; /* padded with zeroes to a whole word */
};

typedef uint64_t __attribute__((may_alias)) memo_word;

/* Fills in the rest, once `nr` and `size` bytes of path are in place. False if that is no path. */
static inline bool memo_ask(struct memo_question *question, size_t size, struct memo_shape shape,
                            const uint64_t args[6], const struct memo_view *view)
{
    if (size < 2 || question->path[size - 1])
        return false;
    *(memo_word *)&question->path[size] = 0;
    question->words = (offsetof(struct memo_question, path) + size + 7) / 8;
    question->view = question->path[0] == '/' ? view->absolute : view->relative;
    for (size_t i = 0; i < ARRAY_SIZE(question->numbers); i++)
        question->numbers[i] = shape.ignored >> i & 1 ? 0 : args[i];
    return true;
}

static inline int memo_slot(const struct memo_question *question)
{
    uint64_t hash = 0;
    for (uint32_t i = 0; i < question->words; i++)
        hash = (hash ^ hash >> 29 ^ ((const memo_word *)question)[i]) * 0x9e3779b97f4a7c15;
    return (int)(hash >> 52) & (MEMO_INDEX_SIZE - 1);
}

/* Followed by the question's words, and then by the output. */
struct memo {
    struct version versions[2];
    int32_t result;
    uint16_t output_len;
};

#define MEMO_BYTES_MAX (sizeof(struct memo) + sizeof(struct memo_question) + MEMO_OUTPUT_MAX)

/* A position counts the bytes ever logged, and only the last MEMO_LOG_BYTES of them are there. */
struct shared_memos {
    uint32_t index[MEMO_INDEX_SIZE]; /* positions, less their high bits */
    struct memo_shape shapes[SYSCALL_LIMIT];
    uint64_t end; /* moves before the bytes are written */
    _Alignas(64) char log[MEMO_LOG_BYTES + MEMO_BYTES_MAX];
};
