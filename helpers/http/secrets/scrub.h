/*
 * Takes secrets out of what a server sends, by writing their placeholders over them.
 *
 * A guest can have most servers send text of its choice, and must not learn from our conduct how
 * near that came to a secret. So only a whole secret is replaced, and what is withheld from the
 * end of a stream does not depend on any secret: it is the last word, whatever that is.
 */
#pragma once

#include "base/compiler.h"

#define SCRUB_LOOKS_BACK 4 /* bytes that have been let go, and that may yet matter to a match */

/* The first `prefix_len` bytes of the two are the same, and are no secret. */
void scrub_learn(const char *secret, const char *placeholder, size_t prefix_len);

/* The most bytes that one match can touch. */
size_t scrub_reach(void);

/* The first `old_len` bytes have been here before. If `has_more`, so may these. */
void scrub(char *bytes, size_t len, size_t old_len, bool has_more);

/* How many of the last bytes must wait for more. */
size_t scrub_last_word(const char *bytes, size_t len);
/*
 * The same if the server has paused, and so may be waiting for the guest to hear them: only those
 * that begin as a secret does. That tells at most SCRUB_LOOKS_BACK bytes of one.
 */
size_t scrub_likely_start(const char *bytes, size_t len);
