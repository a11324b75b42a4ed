/* The names that mean something in an OCI layer. */
#pragma once

#include "base/compiler.h"

#define WHITEOUT ".wh."
#define OPAQUE   ".wh..wh..opq"
#define AUFS_OWN ".wh..wh."

/*
 * The first member of a workspace's layer: a change set of only its RECORD_GONEs, which say what
 * the changes were made to. Other tools pass over such a name.
 */
#define MANIFEST     AUFS_OWN "cordon"
#define MANIFEST_MAX (1 << 30)

/* Goes before a file's name that begins with WHITEOUT, for which OCI has no spelling. */
#define ESCAPE AUFS_OWN "cordon"

/* Goes before a whole path that is given in hexadecimal. */
#define IN_HEX ESCAPE ".hex."

enum member_kind {
    MEMBER_FILE,
    MEMBER_WHITEOUT,
    MEMBER_OPAQUE,
    MEMBER_IGNORED,
    MEMBER_MALFORMED, /* a whiteout of no name */
};

/* The path of the member for a file or its removal, to be freed. */
MUST_CHECK char *member_path_of(const char *path, bool is_whiteout);
/* Another spelling of a member's path, which is ASCII. Likewise. */
MUST_CHECK char *member_path_in_hex(const char *member);
/* Turns a member's path, in place, into that of the file that it adds or removes. */
enum member_kind member_read_path(char *path);
