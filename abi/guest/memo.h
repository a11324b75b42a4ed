/*
 * Memos: the recorded answers of calls that look a path up and change nothing. The sentry writes
 * them to a log that wraps round, and the stub repeats one for the same question while the counters
 * that it names stand. The sentry never reads them back.
 */
#pragma once

#include <asm/unistd.h>

#include "abi/guest/lease.h"

#define MEMO_PATH_MAX   240
#define MEMO_OUTPUT_MAX 256
#define MEMO_INDEX_SIZE 4096
#define MEMO_LOG_BYTES  (212 * KIB)
#define MEMO_NO_ARG     7
#define MEMO_CWD        (-100) /* AT_FDCWD */

/* Which of a call's arguments are what. It must be FAST_MEMO. */
struct memo_shape {
    uint8_t dir, path, output;
    uint8_t numbers[2]; /* the others that matter */
};

static inline struct memo_shape memo_shape(uint32_t nr)
{
    const uint8_t none = MEMO_NO_ARG;
    switch (nr) {
    case __NR_stat:
    case __NR_lstat:
        return (struct memo_shape){none, 0, 1, {none, none}};
    case __NR_newfstatat:
        return (struct memo_shape){0, 1, 2, {3, none}};
    case __NR_statx:
        return (struct memo_shape){0, 1, 4, {2, 3}};
    case __NR_access:
    case __NR_open:
        return (struct memo_shape){none, 0, none, {1, none}};
    case __NR_faccessat:
    case __NR_openat:
        return (struct memo_shape){0, 1, none, {2, none}};
    case __NR_faccessat2:
        return (struct memo_shape){0, 1, none, {2, 3}};
    case __NR_readlink:
        return (struct memo_shape){none, 0, 1, {2, none}};
    case __NR_readlinkat:
        return (struct memo_shape){0, 1, 2, {3, none}};
    default:
        return (struct memo_shape){0};
    }
}

struct memo_place {
    uint64_t dev, ino;
};

/* Who is asking, and from where. */
struct memo_view {
    uint64_t identity; /* a digest of the credentials and the root */
    struct memo_place cwd;
};

struct memo_question {
    uint64_t identity;
    struct memo_place start; /* of a relative path */
    uint32_t nr, numbers[2];
    uint32_t words;               /* of the whole question, up to the end of the path */
    char path[MEMO_PATH_MAX + 8]; /* padded with zeroes to a whole word */
};

typedef uint64_t __attribute__((may_alias)) memo_word;

/* The path, of `size` bytes with its NUL, has been put in place. */
static inline void memo_measure(struct memo_question *question, size_t size)
{
    *(memo_word *)&question->path[size] = 0;
    question->words = (offsetof(struct memo_question, path) + size + 7) / 8;
}

/* Likewise, and fills in the rest as for a path from the working directory. False if it is no path.
 */
static inline bool memo_ask(struct memo_question *question, size_t size, uint32_t nr,
                            const uint64_t args[6], const struct memo_view *view)
{
    struct memo_shape shape = memo_shape(nr);
    if (size < 2 || question->path[size - 1])
        return false;
    memo_measure(question, size);
    question->identity = view->identity;
    question->start = question->path[0] == '/' ? (struct memo_place){0} : view->cwd;
    question->nr = nr;
    for (size_t i = 0; i < ARRAY_SIZE(shape.numbers); i++)
        question->numbers[i] = shape.numbers[i] == MEMO_NO_ARG ? 0 : args[shape.numbers[i]];
    return true;
}

/* The descriptor that `start` should describe instead, or MEMO_CWD. */
static inline int memo_directory_fd(const struct memo_question *question, struct memo_shape shape,
                                    const uint64_t args[6])
{
    return question->path[0] == '/' || shape.dir == MEMO_NO_ARG ? MEMO_CWD : (int)args[shape.dir];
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
    uint64_t end;                    /* moves before the bytes are written */
    _Alignas(64) char log[MEMO_LOG_BYTES + MEMO_BYTES_MAX];
};
