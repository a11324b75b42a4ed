/* The ways in which a server is likely to spell a secret that it sends back. */
#pragma once

#include "base/compiler.h"

/* A base64 digit that has some bits of the secret, and some of its neighbour. */
struct shared_digit {
    uint8_t mask, bits; /* which are the secret's, and what to put in their place */
};

struct form {
    const char *text, *stand_in; /* of one length, so that no framing changes */
    size_t len;
    const char *alphabet; /* for base64, whose case matters; or NULL */
    struct shared_digit before, after;
};

/* Calls `take` with each form of the secret. The placeholder is at least as long. */
void forms_spell(const char *secret, const char *placeholder, void (*take)(struct form form));
