/*
 * Linux's asynchronous I/O. Each request is carried out as it is submitted, as Linux does for
 * buffered files, so a context holds only results that have not been collected.
 */
#include <linux/aio_abi.h>
#include <string.h>

#include "base/heap.h"
#include "sentry/sys/syscall.h"
#include "sentry/task/lifecycle.h"
#include "sentry/time/clock.h"
#include "vfs/core/attributes.h"
#include "vfs/core/freeze.h"
#include "vfs/events/eventfd.h"
#include "vfs/io/arena.h"

#define EVENTS_MAX   65536 /* fs.aio-max-nr */
#define CAPACITY_MIN 127   /* Linux's ring is at least a page */

struct aio_context {
    struct list link; /* on its process's `aio_contexts` */
    /* Its id is this block's address. libaio looks there for a ring, and on finding none, calls. */
    void *handle;
    struct wait_queue completed;
    size_t capacity, first, count;
    struct io_event events[];
};

static size_t events_reserved;

static struct aio_context *find_context(const struct task *t, uint64_t id)
{
    list_for_each(context, &t->process->aio_contexts, struct aio_context, link) {
        if ((uintptr_t)context->handle == id)
            return context;
    }
    return NULL;
}

static void context_free(struct aio_context *context)
{
    events_reserved -= context->capacity;
    wait_queue_close(&context->completed);
    list_remove(&context->link);
    arena_free(context->handle);
    heap_free(context);
}

static void destroy_all(struct process *process)
{
    list_for_each(context, &process->aio_contexts, struct aio_context, link)
        context_free(context);
}

const struct lifecycle_ops aio_lifecycle = {.exec = destroy_all, .exit = destroy_all};

long sys_io_setup(struct task *t, const union arg *a)
{
    uint64_t id;
    if (copy_in(&id, a[1].ptr, sizeof id))
        return -EFAULT;
    if (id || a[0].i <= 0)
        return -EINVAL;
    size_t capacity = MAX(a[0].u, CAPACITY_MIN);
    if (capacity > EVENTS_MAX - events_reserved)
        return -EAGAIN;
    struct aio_context *context = heap_alloc(sizeof *context + capacity * sizeof(struct io_event));
    void *handle = context ? arena_alloc(ARENA_BLOCK_MIN) : NULL;
    if (!handle) {
        heap_free(context);
        return -ENOMEM;
    }

    context->handle = memset(handle, 0, ARENA_BLOCK_MIN);
    context->capacity = capacity;
    events_reserved += capacity;
    list_append(&t->process->aio_contexts, &context->link);
    id = (uintptr_t)handle;
    int error = copy_out(a[1].ptr, &id, sizeof id);
    if (error)
        context_free(context);
    return error;
}

long sys_io_destroy(struct task *t, const union arg *a)
{
    struct aio_context *context = find_context(t, a[0].ul);
    if (!context)
        return -EINVAL;
    context_free(context);
    return 0;
}

/* Returns what refuses the request. What goes wrong in carrying it out goes to `result`. */
static int carry_out(struct file *file, const struct iocb *request, long *result)
{
    int opcode = request->aio_lio_opcode;
    bool writing = opcode == IOCB_CMD_PWRITE || opcode == IOCB_CMD_PWRITEV;
    bool vectored = opcode == IOCB_CMD_PREADV || opcode == IOCB_CMD_PWRITEV;

    if (opcode == IOCB_CMD_FSYNC || opcode == IOCB_CMD_FDSYNC)
        return request->aio_buf || request->aio_offset || request->aio_nbytes ? -EINVAL
                                                                              : file_sync(file);
    if (!writing && !vectored && opcode != IOCB_CMD_PREAD)
        return -EINVAL;
    if (!(writing ? file_writable(file) : file_readable(file)))
        return -EBADF;
    if (request->aio_offset < 0 || (int64_t)request->aio_nbytes < 0)
        return -EINVAL;

    guest_ptr buffer = {request->aio_buf};
    AUTO_IO struct io io = io_guest(buffer, request->aio_nbytes);
    int error = vectored ? io_guest_vector(&io, buffer, request->aio_nbytes) : 0;
    if (error)
        return error;

    off_t pos = request->aio_offset;
    *result = writing ? file_write(file, &io, &pos) : file_read(file, &io, &pos);
    if (*result == -EWAIT_UNINTERRUPTIBLE)
        return (int)*result;
    if (*result <= -EWAIT)
        *result = -EAGAIN;
    return 0;
}

static int submit(struct task *t, struct aio_context *context, guest_ptr at)
{
    struct iocb request;
    if (copy_in(&request, at, sizeof request))
        return -EFAULT;
    if (request.aio_reserved2)
        return -EINVAL;
    if (context->count == context->capacity)
        return -EAGAIN;
    bool counted = request.aio_flags & IOCB_FLAG_RESFD;
    struct file *file = fd_lookup(t->caller.fds, (int)request.aio_fildes);
    struct file *counter = counted ? fd_lookup(t->caller.fds, (int)request.aio_resfd) : NULL;
    if (!file || (counted && !counter))
        return -EBADF;
    if (counter && !is_eventfd(counter))
        return -EINVAL;

    long result = 0;
    int error = carry_out(file, &request, &result);
    if (error)
        return error;
    context->events[(context->first + context->count++) % context->capacity] =
        (struct io_event){.data = request.aio_data, .obj = at.raw, .res = result};
    wait_wake(&context->completed, WAIT_ANY);
    if (counter)
        eventfd_signal(counter);
    return 0;
}

long sys_io_submit(struct task *t, const union arg *a)
{
    struct aio_context *context = find_context(t, a[0].ul);
    if (!context || a[1].l < 0)
        return -EINVAL;
    if (filesystems_any_frozen()) /* its descriptors are not among the arguments */
        return call_wait_for_thaw();
    size_t *done = &t->call.progress;
    int error = 0;
    while (!error && *done < a[1].ul) {
        guest_ptr request, at = guest_offset(a[2].ptr, *done * sizeof request);
        error = copy_in(&request, at, sizeof request) ?: submit(t, context, request);
        if (!error && ++*done < a[1].ul && call_yield())
            return -EWAIT;
    }
    return *done && !call_is_wait(error) ? (long)*done : error;
}

/* No request is ever under way. */
long sys_io_cancel(struct task *t, const union arg *a)
{
    struct iocb request;
    return copy_in(&request, a[1].ptr, sizeof request) ? -EFAULT : -EINVAL;
}

static long collect(struct aio_context *context, long max, guest_ptr to)
{
    long done = 0;
    while (done < max && context->count) {
        size_t run =
            MIN(MIN(context->count, context->capacity - context->first), (size_t)(max - done));
        if (copy_out(guest_offset(to, done * sizeof(struct io_event)),
                     &context->events[context->first], run * sizeof(struct io_event)))
            return done ? done : -EFAULT;
        context->first = (context->first + run) % context->capacity;
        context->count -= run;
        done += (long)run;
    }
    return done;
}

long sys_io_getevents(struct task *t, const union arg *a)
{
    nanos timeout = timeout_copy_in(a[4].ptr);
    if (timeout == -EFAULT)
        return -EFAULT;
    struct aio_context *context = find_context(t, a[0].ul);
    if (!context || a[1].l < 0 || a[1].l > a[2].l)
        return -EINVAL;

    bool late = a[4].ptr.raw && (timeout < 0 || call_timed_out(timeout));
    if (late || context->count >= a[1].ul || (context->count && t->call.interrupted))
        return collect(context, a[2].l, a[3].ptr);
    return call_wait_no_restart(&context->completed, WAIT_ANY);
}

long sys_io_pgetevents(struct task *t, const union arg *a)
{
    struct io_segment mask = {0};
    if (copy_optional_in(&mask, a[5].ptr, sizeof mask))
        return -EFAULT;
    return signal_mask_during_call(t, mask.base, mask.len) ?: sys_io_getevents(t, a);
}
