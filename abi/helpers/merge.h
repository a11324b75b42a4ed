/*
 * `cordon-git merge`. Its input is any number of questions, and its output an answer to each. Every
 * text is a uint64_t, its length, and then its bytes.
 *
 * A question is three texts: the common ancestor, the host's and the guest's. An answer is the
 * merged text, or MERGE_OVERLAPS in place of a length.
 */
#pragma once

#include "abi/stored/changes.h"

#define MERGE_TEXT_MAX CHANGE_WAS_MAX
#define MERGE_OVERLAPS UINT64_MAX
