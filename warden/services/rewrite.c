/*
 * Answers REQUEST_REWRITE from the cache, or by running cordon-rewrite.
 *
 * The warden waits for the rewriter, which usually takes some tens of milliseconds and ends itself
 * after a few seconds. A run has a budget of time and of bytes for that, whatever its sentry asks.
 */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/wait.h>
#include <unistd.h>

#include "abi/warden/oom.h"
#include "base/checksum.h"
#include "base/host/cache.h"
#include "base/host/helper.h"
#include "base/host/procfs.h"
#include "warden/confine/guests.h"
#include "warden/services/requests.h"
#include "warden/services/rewrite_cache.h"

#define REWRITER       "cordon-rewrite"
#define WRITEBACK_TIME (60 * SECOND)
#define HASHED_MAX     (256 * MIB)

static nanos time_left = 5 * SECOND;
static int64_t bytes_left = 64 * MIB;

/* It comes with cordon, so a checksum is proof enough. */
static int identify_rewriter(uint64_t *out)
{
    static uint64_t known;
    if (!known) {
        struct file_identity identity;
        uint64_t sum;
        int rewriter = helper_open(REWRITER);
        int span = rewriter < 0 ? rewriter : file_identify(rewriter, &identity);
        int error = MIN(span, 0);
        if (span == IDENTITY_ALWAYS)
            sum = checksum_bytes(&identity, sizeof identity);
        else if (!error)
            error = checksum_file(rewriter, identity.size, &sum);
        if (rewriter >= 0)
            close(rewriter);
        if (error)
            return error;
        known = sum;
    }
    *out = known;
    return 0;
}

/*
 * An image holds the file's code, so the sentry must have opened that for reading: under Landlock
 * it can get an O_PATH handle on any file. It can write only to streams, and to memfds, which have
 * no links. Returns as file_identify.
 */
static int identify_source(int source, struct file_identity *out)
{
    return fcntl(source, F_GETFL) & (O_PATH | O_ACCMODE) ? -EBADF : file_identify(source, out);
}

/* In the child. It keeps the two files and nothing else. */
static _Noreturn void become_rewriter(int source, int image)
{
    int rewriter = helper_open(REWRITER);
    char *const arguments[] = {REWRITER, NULL}, *const environment[] = {NULL};
    /* The warden keeps its own 0, 1 and 2 open, so none of these is among them. */
    if (rewriter >= 0 && prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && setsid() >= 0 &&
        dup2(source, STDIN_FILENO) >= 0 && dup2(image, STDOUT_FILENO) >= 0 &&
        close_range(STDERR_FILENO, ~0U, CLOSE_RANGE_CLOEXEC) == 0)
        fexecve(rewriter, arguments, environment);
    _exit(1);
}

static int run_rewriter(int source, int image)
{
    pid_t child = fork();
    if (child < 0)
        return -errno;
    if (child == 0)
        become_rewriter(source, image);
    int status;
    while (waitpid(child, &status, 0) < 0) {
        if (errno != EINTR)
            return -errno;
    }
    return status == 0 ? 0 : -ENOEXEC;
}

static int fill_and_seal(int source, int image, uint64_t *len)
{
    struct stat status;
    int error = run_rewriter(source, image);
    if (error)
        return error;
    if (fcntl(image, F_ADD_SEALS, F_SEAL_WRITE | F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) < 0 ||
        fstat(image, &status) < 0)
        return -errno;
    *len = (uint64_t)status.st_size;
    if (status.st_size > bytes_left)
        return -EDQUOT;
    bytes_left -= status.st_size;
    return 0;
}

static int make_by_identity(const struct rewrite_key *key, int source, int image, uint64_t *len)
{
    int error = fill_and_seal(source, image, len);
    if (error || !file_is_unchanged(source, &key->source))
        return error ?: -ESTALE;
    rewrite_cache_store(key, -1, image, *len);
    return 0;
}

/* Others will run this image, so it is made from a private copy, and labelled for that. */
static int make_by_content(const struct rewrite_key *key, int source, int image, uint64_t *len)
{
    uint64_t size = key->source.size;
    int copy = memfd_create("cordon-source", MFD_CLOEXEC), error = copy < 0 ? -errno : 0;

    for (off_t done = 0; !error && (uint64_t)done < size;)
        error = sendfile(copy, source, &done, size - done) > 0 ? 0 : -ESTALE;
    lseek(copy, 0, SEEK_SET);
    error = error ?: fill_and_seal(copy, image, len);
    if (!error)
        rewrite_cache_store(key, copy, image, *len);
    close(copy);
    return error;
}

static bool is_known_by_identity(int source, const struct file_identity *identity, int span)
{
    struct stat status;

    /* A disk that holds the cache too cannot be exchanged for another under it. */
    if (span != IDENTITY_ALWAYS && !(span == IDENTITY_WHILE_MOUNTED && major(identity->device) &&
                                     cache_is_on(identity->device)))
        return false;
    /* Until its pages have been written back, a mapping can change a file and leave its times. */
    bool writable = fstat(source, &status) || (status.st_mode & (S_IWUSR | S_IWGRP | S_IWOTH));
    return time_real() >= time_add(identity_settles_at(identity), writable ? WRITEBACK_TIME : 0);
}

static int name_by_content(int source, struct rewrite_key *key)
{
    uint64_t size = key->source.size;

    key->source = (struct file_identity){.size = size};
    return size > HASHED_MAX ? -EFBIG
                             : checksum_file(source, MIN(size, PAGE_BYTES), &key->first_page);
}

/* Returns a descriptor that cannot be written through, or -errno. */
static int find_image(int source, uint64_t *len, struct rewrite_reply *reply)
{
    struct rewrite_key key = {0};
    int span = identify_source(source, &key.source);
    int error = MIN(span, 0) ?: identify_rewriter(&key.rewriter);
    reply->provisional = span == IDENTITY_NEVER || time_real() < identity_settles_at(&key.source);
    bool by_content = !is_known_by_identity(source, &key.source, span);
    if (error || (by_content && (error = name_by_content(source, &key))))
        return error;
    int image = rewrite_cache_open(&key, by_content ? source : -1, len);
    if (image >= 0)
        return image;

    if (time_left <= 0)
        return -EDQUOT;
    image = memfd_create("cordon-image", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (image < 0)
        return -errno;
    nanos start = time_now();
    guests_freeze(FREEZE_WARDEN_BUSY);
    error = by_content ? make_by_content(&key, source, image, len)
                       : make_by_identity(&key, source, image, len);
    guests_thaw(FREEZE_WARDEN_BUSY);
    time_left -= time_now() - start;
    if (error) {
        close(image);
        return error;
    }
    return image;
}

void serve_rewrite(struct request *request)
{
    uint64_t len = 0;
    struct rewrite_reply reply = {0};
    int image = find_image(request->fd, &len, &reply);
    if (image < 0) {
        link_reply(request, image, NULL, 0, -1);
        return;
    }
    link_reply(request, len ? 0 : -ENOEXEC, &reply, sizeof reply, len ? image : -1);
    close(image);
}
