/* The files that make up an image: those of its archive, or of its layout's directory. */
#pragma once

#include "helpers/import/blob.h"
#include "helpers/import/protocol.h"

void members_open(const struct import *import);
/* False if there is none. */
MUST_CHECK bool member_find(const char *path, struct blob *out);
void member_close(const struct blob *member);
