/* --review: the conversation on the terminal, once the sandbox is gone. */
#pragma once

#include <stdbool.h>

/* For `changes_reviewer`. */
bool review_changes(void);
