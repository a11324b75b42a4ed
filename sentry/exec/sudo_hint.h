/* Names --sudo, once, to the user of a sandbox that lacks it and whose guest reaches for sudo or
 * su. */
#pragma once

void sudo_hint_enable(void);
/* The caller has looked for this path in vain, or is about to run it. */
void sudo_hint(const char *path);
