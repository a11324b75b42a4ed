/* Why an attempt was refused, in words: for the user, the audit log and the body of a 403. */
#pragma once

#include "abi/net/attempt.h"

struct reason {
    char text[5 * RULE_TEXT_BYTES];
    struct rule_text remedy; /* the --allow that it names, or empty */
};

/* `denial` is the text of the --deny, for VERDICT_DENIED. */
struct reason verdict_reason(const struct attempt *attempt, struct verdict verdict,
                             const char *denial);
