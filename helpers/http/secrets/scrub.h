/*
 * Takes secrets out of what a server sends, by writing their placeholders over them.
 *
 * A guest can have most servers send text of its choice, and must not learn from our conduct how
 * near that came to a secret. So only a whole secret is replaced, and what is withheld from the
 * end of a stream does not depend on any secret: it is the last word, whatever that is.
 */
#pragma once

#include "base/compiler.h"

/* The placeholder is at least as long. */
void scrub_learn(const char *secret, const char *placeholder);

/* The most bytes that one match can touch. */
size_t scrub_reach(void);

/* The first `old_len` bytes have been here before. If `has_more`, so may these. */
void scrub(char *bytes, size_t len, size_t old_len, bool has_more);

/* How many of the last bytes must wait for more, however long that takes. */
size_t scrub_last_word(const char *bytes, size_t len);
