/*
 * Asks the warden for each host file's image, and remembers the answer if the warden allows. Files
 * that a guest wrote keep trapping: their bytes can change, and most run too briefly to repay a
 * rewrite.
 *
 * An exec or an mmap that needs an answer waits for it without the lock, and all that need the same
 * one share a query. A provisional answer is about the file as it was when that query was sent, so
 * it serves only those who were waiting by then.
 */
#include "loader/program/patches.h"

#include <limits.h>
#include <sys/stat.h>
#include <unistd.h>

#include "abi/warden/client.h"
#include "base/account.h"
#include "base/call.h"
#include "base/hash.h"
#include "base/heap.h"
#include "loader/elf/elf.h"
#include "vfs/core/mount.h"

#define ANSWER_MAX       512
#define IMAGE_ID_BIT     ((uint64_t)1 << 63)
#define TRAMPOLINES_MAX  MIB
#define GO_BUILD_ID_NOTE "\4\0\0\0Go\0\0"

struct answer {
    struct hash_node node;
    struct list link;       /* in `by_age` */
    struct patches patches; /* with no image id, the file keeps trapping */
    bool provisional;
    struct warden_query query;
    nanos asked_at;
};

static struct hash_table answers;
static struct list by_age; /* least recently used first */
static struct wait_queue patches_answered;

static bool named_like_libc(const struct file *file)
{
    static const char *const prefixes[] = {"/libc.so", "/libc-", "/libpthread"};
    char path[PATH_MAX];
    const char *name =
        path_text(file_path(file), path, sizeof path) < 0 ? NULL : strrchr(path, '/');
    for (size_t i = 0; name && i < ARRAY_SIZE(prefixes); i++) {
        if (strncmp(name, prefixes[i], strlen(prefixes[i])) == 0)
            return true;
    }
    return false;
}

/* A guess that spares the warden most files. The rewriter has the last word. */
static bool is_candidate(struct file *file)
{
    if (named_like_libc(file))
        return true;
    uint8_t page[PAGE_BYTES];
    struct io to = io_local(page, sizeof page);
    long len = file_read(file, &to, &(off_t){0});
    struct cursor head = cursor_over(page, (size_t)MAX(len, 0));
    struct elf elf;
    if (!elf_parse(&elf, head, INT64_MAX))
        return false;
    bool stands_alone = elf.interpreter.p_type == PT_NULL && elf.header.e_entry != 0;
    return stands_alone || memmem(page, head.len, GO_BUILD_ID_NOTE, sizeof GO_BUILD_ID_NOTE - 1);
}

/* Are these whole pages, at least one, that end by `end`? */
static bool pages_within(uint64_t offset, uint64_t len, uint64_t end)
{
    return (offset | len) % PAGE_BYTES == 0 && len > 0 && offset <= end && len <= end - offset;
}

static bool header_is_sound(const struct patch_image_header *header, uint64_t image_size)
{
    int64_t distance = header->trampoline_distance;
    if (header->magic != PATCH_IMAGE_MAGIC ||
        !pages_within(header->text_offset, header->text_len, 2 * GIB) ||
        !pages_within(header->trampoline_offset, header->trampoline_len, image_size) ||
        header->trampoline_len > TRAMPOLINES_MAX || distance % (int64_t)PAGE_BYTES != 0 ||
        distance < INT32_MIN || distance > -(int64_t)header->trampoline_len ||
        header->span_count == 0 || header->span_count > PATCH_SPAN_MAX)
        return false;

    uint64_t next = header->text_offset;
    for (size_t i = 0; i < header->span_count; i++) {
        const struct patch_span *span = &header->spans[i];
        if (span->file_offset < next ||
            !pages_within(span->file_offset, span->len, header->text_offset + header->text_len) ||
            !pages_within(span->image_offset, span->len, image_size))
            return false;
        next = span->file_offset + span->len;
    }
    return true;
}

/* On success `patches` owns `image`. */
static bool adopt_image(struct patches *patches, int image)
{
    static uint64_t last_id;
    struct stat status;

    if (pread(image, &patches->header, sizeof patches->header, 0) != sizeof patches->header ||
        fstat(image, &status) < 0 || !header_is_sound(&patches->header, (uint64_t)status.st_size) ||
        !account_charge(ACCOUNT_HOST_FDS, 1))
        return false;
    patches->image = (struct backing){.fd = image, .id = ++last_id | IMAGE_ID_BIT, .on_host = true};
    return true;
}

static void answered(struct warden_query *query, long result, const void *reply, int image)
{
    struct answer *answer = container_of(query, struct answer, query);

    bool has_image = image >= 0 && result == sizeof(struct rewrite_reply);

    answer->provisional = has_image && ((const struct rewrite_reply *)reply)->provisional;
    if (image >= 0 && !(has_image && adopt_image(&answer->patches, image)))
        close(image);
    wait_wake(&patches_answered, WAIT_ANY);
}

static void forget(struct answer *answer)
{
    hash_remove(&answers, &answer->node);
    list_remove(&answer->link);
    if (answer->patches.image.id) {
        close(answer->patches.image.fd);
        account_refund(ACCOUNT_HOST_FDS, 1);
    }
    heap_free(answer);
}

static struct answer *recall(const struct backing *backing)
{
    return hash_find_number(&answers, backing->id, struct answer, node);
}

/* NULL for want of memory. The file then keeps trapping. */
static struct answer *ask(struct file *file, uint64_t id)
{
    list_for_each(oldest, &by_age, struct answer, link) {
        if (answers.count < ANSWER_MAX)
            break;
        if (!oldest->query.is_open)
            forget(oldest);
    }
    struct answer *answer = answers.count < ANSWER_MAX ? heap_new(struct answer) : NULL;
    struct backing backing;

    if (!answer)
        return NULL;
    *answer = (struct answer){.query.answered = answered, .asked_at = time_now()};
    hash_insert(&answers, &answer->node, hash_number(id));
    if (is_candidate(file) && file_backing(file, false, &backing) == 0)
        warden_query_send(&answer->query, REQUEST_REWRITE, NULL, 0, backing.fd);
    return answer;
}

int patches_wait(struct file *file)
{
    struct backing backing;

    if (!file || file_backing(file, false, &backing) < 0 || !backing.on_host)
        return 0;
    nanos since = call_since();
    struct answer *answer = recall(&backing);
    if (answer && answer->provisional && answer->asked_at < since)
        forget(TAKE(answer));
    if (!answer && !(answer = ask(file, backing.id)))
        return 0;
    list_remove(&answer->link);
    list_append(&by_age, &answer->link);
    return answer->query.is_open ? call_wait_uninterruptible(&patches_answered) : 0;
}

const struct patches *patches_find(struct file *file)
{
    struct backing backing;
    const struct answer *answer =
        file_backing(file, false, &backing) == 0 && backing.on_host ? recall(&backing) : NULL;

    return answer && answer->patches.image.id ? &answer->patches : NULL;
}
