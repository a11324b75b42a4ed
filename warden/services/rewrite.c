/*
 * Answers REQUEST_REWRITE from the cache at once, or else queues it for cordon-rewrite.
 *
 * One rewriter runs at a time, while the sandbox goes on. It usually takes some tens of
 * milliseconds, and ends itself after a few seconds. A run has a budget of time and of bytes for
 * that, whatever its sentry asks. Nothing here looks inside a file or an image.
 */
#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "base/checksum.h"
#include "base/host/cache.h"
#include "base/host/descriptor.h"
#include "base/host/helper.h"
#include "warden/services/rewrite_cache.h"
#include "warden/services/services.h"

#define REWRITER       "cordon-rewrite"
#define WRITEBACK_TIME (60 * SECOND)
#define HASHED_MAX     (256 * MIB)
#define QUEUE_MAX      64

struct job {
    struct request request; /* its descriptor is the source */
    struct rewrite_key key;
    struct rewrite_reply reply;
    bool by_content;
};

static struct job queue[QUEUE_MAX];
static size_t first, queued;

static void rewriter_exited(int status);

/* The rewriter, which works on the first job. */
static struct {
    struct helper helper;
    int image, copy; /* of a source that is known by its bytes; or -1 */
    nanos started;
} running = {.helper = {(const char *const[]){REWRITER, NULL}, .exited = rewriter_exited}};

static nanos time_left = 5 * SECOND;
static int64_t bytes_left = 64 * MIB;

/* It comes with cordon, so a checksum is proof enough. */
static int identify_rewriter(uint64_t *out)
{
    static uint64_t known;
    struct file_identity identity;

    if ((*out = known))
        return 0;

    AUTO_CLOSE int rewriter = helper_open(REWRITER);
    int span = rewriter < 0 ? rewriter : file_identify(rewriter, &identity);
    int error = MIN(span, 0);

    if (span == IDENTITY_ALWAYS)
        *out = checksum_bytes(&identity, sizeof identity);
    else if (!error)
        error = checksum_file(rewriter, identity.size, out);
    known = error ? 0 : *out;
    return error;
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

static int describe(struct job *job)
{
    struct rewrite_key *key = &job->key;
    int source = job->request.fd, span = identify_source(source, &key->source);
    int error = MIN(span, 0) ?: identify_rewriter(&key->rewriter);

    job->reply.provisional =
        span == IDENTITY_NEVER || time_real() < identity_settles_at(&key->source);
    job->by_content = !is_known_by_identity(source, &key->source, span);
    if (error || !job->by_content)
        return error;
    key->source = (struct file_identity){.size = key->source.size};
    if (key->source.size > HASHED_MAX)
        return -EFBIG;
    return checksum_file(source, MIN(key->source.size, PAGE_BYTES), &key->first_page);
}

/* `image` cannot be written through. With no bytes, it says that the file keeps trapping. */
static void answer(const struct job *job, int error, int image, uint64_t len)
{
    error = error ?: len ? 0 : -ENOEXEC;
    link_reply(&job->request, error, &job->reply, sizeof job->reply, error ? -1 : image);
}

static int seal(int memfd)
{
    return fcntl(memfd, F_ADD_SEALS, F_SEAL_WRITE | F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL)
               ? -errno
               : 0;
}

/* Others will run this image, so it is made from a private copy, and labelled for that. */
static int copy_source(const struct job *job)
{
    if ((running.copy = memfd_create("cordon-source", MFD_CLOEXEC | MFD_ALLOW_SEALING)) < 0)
        return -errno;
    return copy_bytes(running.copy, job->request.fd, job->key.source.size) ? seal(running.copy)
                                                                           : -ESTALE;
}

static int start_rewriter(const struct job *job)
{
    running.image = running.copy = -1;
    running.started = time_now();
    if (time_left <= 0)
        return -EDQUOT;
    if ((running.image = memfd_create("cordon-image", MFD_CLOEXEC | MFD_ALLOW_SEALING)) < 0)
        return -errno;
    return (job->by_content ? copy_source(job) : 0)
               ?: helper_start(&running.helper, job->by_content ? running.copy : job->request.fd,
                               running.image);
}

static int keep_image(const struct job *job, uint64_t *len)
{
    struct stat status;

    if (seal(running.image) || fstat(running.image, &status))
        return -errno;
    if (status.st_size > bytes_left)
        return -EDQUOT;
    bytes_left -= status.st_size;
    *len = (uint64_t)status.st_size;
    if (!job->by_content && !file_is_unchanged(job->request.fd, &job->key.source))
        return -ESTALE;
    rewrite_cache_store(&job->key, running.copy, running.image, *len);
    return 0;
}

static void end_job(int error)
{
    const struct job *job = &queue[first];
    uint64_t len = 0;

    error = error ?: keep_image(job, &len);
    answer(job, error, running.image, len);
    time_left -= time_now() - running.started;
    fd_close_at(&running.image);
    fd_close_at(&running.copy);
    close(job->request.fd);
    first = (first + 1) % QUEUE_MAX;
    queued--;
}

static void start_next(void)
{
    for (int error; queued && (error = start_rewriter(&queue[first]));)
        end_job(error);
}

static void rewriter_exited(int status)
{
    end_job(status ? -ENOEXEC : 0);
    start_next();
}

void serve_rewrite(struct request *request)
{
    struct job job = {.request = *request};
    uint64_t len = 0;
    int error = describe(&job);
    AUTO_CLOSE int image =
        error ?: rewrite_cache_open(&job.key, job.by_content ? request->fd : -1, &len);

    if (error || image >= 0 || queued == QUEUE_MAX) {
        answer(&job, MIN(image, 0), image, len);
        return;
    }
    request->fd = -1;
    queue[(first + queued++) % QUEUE_MAX] = job;
    if (queued == 1)
        start_next();
}
