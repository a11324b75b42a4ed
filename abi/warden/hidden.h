/*
 * REQUEST_COMMITTED replies with a stream socket to `cordon-git committed`, which can read the
 * shares and nothing else. Each question on it is followed by two strings, with their NULs: the
 * host's path of a working tree, and a path from its top. Each answer is followed by `size` bytes.
 *
 * A question with no strings is followed by three of git's indexes: the one that the guest started
 * from, the host's and the guest's. The answer is their merge, as a file, or else nothing.
 */
#pragma once

#include <limits.h>
#include <string.h>

#include "base/compiler.h"

#define COMMITTED_QUESTION_MAX ((size_t)2 * PATH_MAX)
#define COMMITTED_FILE_MAX     (16 * MIB)

struct committed_question {
    uint32_t size; /* of the strings */
    uint32_t index_sizes[3];
};

struct committed_message {
    struct committed_question head;
    char strings[COMMITTED_QUESTION_MAX];
};

/* `strings` has a whole path, of which `tree_len` bytes are the working tree. Returns the size. */
static inline size_t committed_question_finish(struct committed_message *message, size_t tree_len)
{
    message->head = (struct committed_question){.size = strlen(message->strings) + 1};
    message->strings[tree_len] = '\0';
    return sizeof message->head + message->head.size;
}

/* What HEAD has there. */
enum committed_kind {
    COMMITTED_NOTHING,
    COMMITTED_DIRECTORY,
    COMMITTED_FILE, /* as a checkout would write it */
};

struct committed_answer {
    uint32_t kind, size;
    uint32_t unchanged; /* the working copy is the same */
};
