/* The path of an HTTP request, as rules read it. Pure functions. */
#pragma once

#include "base/compiler.h"

#define PATH_GROWTH 3 /* normalising turns one byte into at most so many */

/*
 * RFC 3986's normal form: letters, digits and "-._~" are unescaped, other escapes are in upper
 * case, and "." and ".." are resolved. Bytes past ASCII are escaped. This is what the server gets.
 * `out` has room for `PATH_GROWTH * len + 1`. False for what is no path, or has a bad escape.
 */
MUST_CHECK bool path_normalise(const char *text, size_t len, char *out);

/*
 * The laxest reading that a server is known to give a normal path: all is unescaped, and again; a
 * backslash is a slash; empty segments and ";parameters" are dropped; and a slash ends it. `out`
 * has room for two bytes more than the path's length. False if it then has a "." or "..", or a
 * control character, since nobody can say where that leads.
 */
MUST_CHECK bool path_loosen(const char *normal, char *out);
