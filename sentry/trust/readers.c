/*
 * Why a program opens a file of certificates. To pack, hash, embed or edit one, it must get the
 * file's own bytes, so any doubt is settled that way: the worst that follows is a refused server.
 */
#include <fnmatch.h>
#include <string.h>

#include "sentry/mm/mm.h"
#include "sentry/trust/stores.h"
#include "vfs/core/caller.h"
#include "vfs/core/mount.h"
#include "vfs/core/name_cache.h"

/* A smaller program has no room for a TLS library of its own. */
#define TLS_PROGRAM_MIN MIB
#define ARGUMENTS_MAX   (16 * KIB)

#define GLOBS(...) ((const char *const[]){__VA_ARGS__, NULL})

static bool matches(const char *word, const char *const *globs)
{
    while (*globs && fnmatch(*globs, word, 0) != 0)
        globs++;
    return *globs;
}

/* NULL for a client's operation, and for a process that has yet to run anything. */
static const struct process *calling_process(void)
{
    const struct process *process = caller ? process_find(caller->ids->pid) : NULL;

    return process && process->mm && process->exe.dentry ? process : NULL;
}

static bool is_running(const char *const *globs)
{
    const struct process *process = calling_process();

    return process && matches(process->exe.dentry->name, globs);
}

bool reader_has_mapped(const char *part)
{
    const struct process *process = calling_process();

    return process && mapped_files_have_name(&process->mm->files, part);
}

/* Does the caller's command line have `word` in it, other than as the value of a CA's option? */
static bool has_operand(const char *word)
{
    const char *const *options = GLOBS("--*cacert", "--ca-certificate", "-CAfile", "--x509cafile");
    const char *const *joined = GLOBS("--ca-certificate=*", "--x509cafile=*");
    const struct process *process = calling_process();
    const struct image_layout *layout = process_layout(process);
    size_t len = MIN(layout->stack.arg_end - layout->stack.arg_start, ARGUMENTS_MAX);
    char words[ARGUMENTS_MAX + 1];
    const char *before = "";

    len = mm_read(process->mm, words, (guest_ptr){layout->stack.arg_start}, len);
    words[len] = '\0';
    for (const char *at = words; at < words + len; before = at, at += strlen(at) + 1)
        if (strstr(at, word) && !matches(before, options) && !matches(at, joined))
            return true;
    return false;
}

/* These are large, or have a TLS library, but leave connections to others. */
static bool only_handles_files(void)
{
    return is_running(GLOBS("bash", "zsh", "git", "coreutils", "rg", "vim*", "nvim", "zstd")) ||
           (is_running(GLOBS("openssl")) && !has_operand("s_client"));
}

bool reader_speaks_tls(void)
{
    const struct process *process = calling_process();

    return process && !only_handles_files() &&
           (path_inode(process->exe)->size >= (off_t)TLS_PROGRAM_MIN || reader_has_mapped("ssl") ||
            reader_has_mapped("tls"));
}

bool reader_is_java(void)
{
    return reader_has_mapped("libjvm") && !is_running(GLOBS("keytool"));
}

/* Such a program opens each file with O_CLOEXEC. The OpenSSL in it does not. */
static bool always_closes_on_exec(void)
{
    return is_running(GLOBS("*python*", "pypy*", "cargo")) || reader_has_mapped("_ssl.cpython") ||
           (is_running(GLOBS("ruby*", "perl*")) && reader_has_mapped("libssl"));
}

enum purpose reader_purpose(const char *name, int flags, bool is_default)
{
    if (always_closes_on_exec())
        return !(flags & O_CLOEXEC) ? TO_VERIFY : is_default ? FOR_EITHER : AS_DATA;
    if (!reader_speaks_tls())
        return AS_DATA;
    if (is_running(GLOBS("curl", "wget", "git-remote-http*", "gnutls-cli", "openssl")) ||
        (is_default && !(flags & O_CLOEXEC) && reader_has_mapped("libssl")))
        return has_operand(name) ? AS_DATA : TO_VERIFY;
    return FOR_EITHER;
}
