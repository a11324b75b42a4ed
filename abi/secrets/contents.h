/*
 * What a file's bytes say about whether it is a secret. They may be a stranger's: all that is done
 * with them is to search them, in time that is linear in their length.
 */
#pragma once

#include "abi/secrets/names.h"

/* How much of a file is worth reading first. */
#define SECRET_HEAD_BYTES ((size_t)1024)

enum finding {
    FOUND_NOTHING,
    FOUND_SECRET,
    FOUND_GIT_CONFIG, /* these two may have tokens: see git_tokens.h */
    FOUND_GIT_LOG,
};

/* Does it give a password, a token or a key as a setting's value, or in a URL? */
bool contents_set_secret(const char *text, size_t len);

/* How many bytes of a file of `size` it takes to judge it, given those at its head. */
size_t contents_wanted(enum secrecy by_name, const char *head, size_t len, uint64_t size);
/* Judges a file by that many. */
enum finding contents_judge(enum secrecy by_name, const char *bytes, size_t len, uint64_t size);
