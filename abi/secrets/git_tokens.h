/*
 * Takes the tokens out of git's configuration and logs, so that git can still use them.
 *
 * This is a filter of lines and no parser: a token goes from a comment or a section's name too.
 * What is taken out is made up for with spaces, so the file keeps its size and its offsets.
 */
#pragma once

#include "base/compiler.h"

/* In place. False if there were none. Only a configuration loses whole settings. */
bool git_tokens_remove(char *text, size_t len, bool is_config);
/* Does it name the setting that sends a header, in any case? */
bool has_header_setting(const char *text, size_t len);
/* Has it a URL with a password, or one that is not ssh's with a user, which may be a token? */
bool has_url_with_login(const char *text, size_t len);
