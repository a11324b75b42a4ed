/*
 * Makes the guest trust the sandbox's authority, and changes no file to do it.
 *
 * A trust store on disk stays as it is, so nothing is ever saved or committed with the authority in
 * it, and a store that is rebuilt or installed during the run is as good as one that was there. The
 * authority is added on the way to a program that can speak TLS:
 *
 * - When it opens a store, it gets a file in memory that has the store and the authority. If that
 *   may be somebody's work, it must be plain that it is opened to verify a server: see readers.c.
 * - When it looks in a hashed directory, or for Java's jssecacerts, it finds the authority there.
 * - If it carries its own roots, as node does, it is given the variables that add to them.
 *
 * None of this is a wall. A guest that gets round it only fails to verify a server.
 */
#pragma once

#include "sentry/task/task.h"

#define TRUST_DIRECTORY "/run/cordon"
#define AUTHORITY_PATH  TRUST_DIRECTORY "/authority.pem"

/* The certificates to add, as PEM that begins with a newline. NULL while there are none. */
extern const char *trust_added;

/*
 * Once the tree is built. A root that has no bundle is given `spare_roots`, which may be empty.
 * `certificates` must last.
 */
MUST_CHECK int trust_start(const char *certificates, const char *spare_roots);

/* These two are only for a sandbox that has `trust_added`, and may park the call. */

/* The caller has opened `*file` with `flags`. It may be exchanged for another. */
MUST_CHECK int trust_on_open(struct file **file, int flags);
/* `t` is about to run `program`. May add to its environment. */
MUST_CHECK int trust_on_exec(const struct task *t, const struct file *program, struct text *envp);
