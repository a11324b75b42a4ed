/*
 * Change sets: what a guest did to one shared directory, as the sentry sends it to cordon-commit
 * and as that keeps it on disk.
 *
 * A set is CHANGE_SET_MAGIC and then records, in no order, up to a RECORD_END. What left a path and
 * what arrived there are separate records, so an edit is one of each, and so is a rename, with a
 * RECORD_ORIGIN to tie the two together. A moved directory has those for each file in it too.
 *
 * Version 1 is the same without flags, RECORD_WAS and RECORD_ORIGIN.
 */
#pragma once

#include <errno.h>
#include <sys/stat.h>

#include "base/compiler.h"

#define CHANGE_SET_NAME  "cordon changes\n"
#define CHANGE_SET_MAGIC CHANGE_SET_NAME "\2" /* the version */
#define CHANGE_FILE_MAX  ((uint64_t)16 << 40)
#define CHANGE_WAS_MAX   (8 * MIB) /* a larger file is known by its stamp alone, and never merged */

/* Do these bytes begin a set that this release can read? */
bool change_set_is_readable(const char *bytes, size_t len);

/* What becomes of the changes to a share. */
enum keeping {
    KEEP_NOTHING,
    KEEP_ON_REQUEST, /* they are thrown away at the end, with a notice */
    KEEP_AT_END,     /* the warden gets them when the run ends */
    KEEP_IN_STEP,    /* written through: also at each fsync, and soon after each change */
    KEEP_IF_SMALL,   /* the warden gets them at the end, if there are any, and keeps them aside */
};

/* What a mount is to --diff, --commit and --save-changes. */
enum share_role {
    ROLE_VOLUME,
    ROLE_WORKSPACE,
    ROLE_REPOSITORY, /* that of a workspace that is a linked git worktree */
    ROLE_ROOT,       /* where there is no workspace */
};

/* One version of a host file. It differs once the file is written, replaced or given another mode.
 */
typedef uint64_t file_stamp;

#define STAMP_ABSENT ((file_stamp)0)
#define STAMP_UNSEEN ((file_stamp)1) /* matches no file */
#define STAMP_ANY    ((file_stamp)2) /* in a layer that does not say what it was made from */

file_stamp stamp_of(const struct stat *st);
file_stamp stamp_of_directory(mode_t mode);
/* For a layer, which may be applied to a copy: from a hash of a file's bytes or a link's target. */
file_stamp stamp_of_contents(uint64_t hash);
bool stamp_is_of_contents(file_stamp seen);
bool stamp_matches(file_stamp seen, file_stamp now);
/* The same, whatever has become of its ctime, which a rename sets. */
bool stamp_matches_moved(file_stamp seen, file_stamp now);

enum record_kind {
    RECORD_END,
    RECORD_GONE,  /* the host's file, of type `mode` and version `base`, has left the path */
    RECORD_PUT,   /* a file is there. Pieces follow: its data, or a symbolic link's target */
    RECORD_PATCH, /* the same, but the pieces are only what the guest wrote; see change_edits */
    RECORD_LINK,  /* another name of the file that the record numbered `size` put */
    RECORD_LOST,  /* what is there could not be sent; `size` is the errno */
    /* The file that is GONE had `size` bytes, whose XXH3 is `base`. They follow as one piece, or
     * there is none. */
    RECORD_WAS,
    /* The file that is PUT here has these flags too. If `size` is not 0, it is the host's file
     * numbered `base`, and one piece follows: the path that it is GONE from, with its NUL. */
    RECORD_ORIGIN,
};

enum record_flags {
    KEEPS_DATA = 1,  /* the guest did not write to it, so no pieces follow: the host has them */
    KEEPS_MTIME = 2, /* nor did it set the time */
    KEEPS_OWNER = 4,
    TAKES_UMASK = 8, /* its permissions are those that it was made with */
    KNOWS_MODE = 16, /* a GONE's `mode` has the permissions that the guest found */
    WAS_HELD = 32,   /* on a GONE or an ORIGIN: the run held it back, perhaps for its options */
    /* These two only in a home. */
    HAS_STORES = 64, /* some of its edits were made through a mapping */
    LOST_NAME = 128, /* it was open when the host gave its name to another file */
};

#define EDITS_ANY_FILE UINT64_MAX
#define EDITS_NO_CUT   UINT64_MAX

/*
 * How to change the host's file where it lies, on a share that is written through. A PATCH has
 * these. So may a PUT, for the case that another writer has made a file of that name meanwhile.
 */
struct change_edits {
    uint64_t target; /* its inode number; or EDITS_ANY_FILE, made if need be; or 0 for no edits */
    uint64_t cut;    /* first truncate it to this */
    uint64_t reach;  /* then make it at least this long */
    uint64_t tail;   /* a piece that starts here or later is appended */
};

/*
 * The path follows, with its NUL. It starts from the share, whose own path is empty. The `base` of
 * a PUT or a LOST is that of the host's file that it was moved or linked from, if any.
 */
struct change_record {
    uint16_t kind, flags;
    uint32_t path_size;
    uint32_t mode, uid, gid;
    uint32_t mtime_nsec;
    int64_t mtime_sec;
    uint64_t size;
    file_stamp base;
    struct change_edits edits;
};

/* `len` bytes follow. Pieces ascend, holes are left out, and an empty piece is the last. */
struct change_piece {
    uint64_t offset, len;
};

/*
 * REQUEST_CHANGES. The sentry asks with one of the first three steps and gets a pipe, writes the
 * set to it, and closes it. It then asks for CHANGES_RECEIPTS, and gets a memfd with a receipt for
 * each record, or no descriptor if the warden wrote nothing to the host.
 *
 * EVENT_CHANGES has a share's number, as a uint32_t, and asks for a CHANGES_ASKED.
 */
enum changes_step {
    CHANGES_ASKED,
    CHANGES_OFFER,
    CHANGES_FINAL,
    CHANGES_RECEIPTS,
    CHANGES_SYNC,    /* fsync of the path that follows the request; with none, syncfs */
    CHANGES_LOCK,    /* see abi/warden/home.h */
    CHANGES_NONE,    /* in place of a CHANGES_FINAL that would be empty; no reply */
    CHANGES_DROPPED, /* a share that is KEEP_ON_REQUEST had changes at the end; no reply */
};

struct changes_request {
    uint32_t step;
    uint32_t share; /* the index of its launch entry */
};

/* On a share that is written through, the host has changed the path after the guest did. */
#define RECEIPT_OVERTAKEN (-ECANCELED)
/* It stays in the sandbox until the run ends, and is then kept. */
#define RECEIPT_HELD (-EINPROGRESS)

/* Is it the host's file system that has failed, and not the one change? */
static inline bool receipt_is_outage(int error)
{
    return error == -ENOSPC || error == -EDQUOT || error == -EFBIG || error == -EIO;
}

struct change_receipt {
    file_stamp now; /* of what the host has at the path */
    int32_t error;  /* 0 if that is what the guest has, or else -errno */
    uint8_t owner_differs;
    uint8_t merged;    /* the host has the guest's changes, but with its own among them */
    uint16_t begun;    /* in spite of the error, the path has the guest's own file, or none */
    uint64_t appended; /* bytes of the tail that were written, even after an error */
};
