/*
 * Sequences of calls against the real handlers, from several threads and processes, while
 * allocations fail, time passes, guests scribble on shared memory, the world outside speaks, and
 * the host interrupts and kills. call_seeds.py writes this language.
 *
 * An input is a byte of flags, then steps. A step's first byte gives its kind (the top five bits)
 * and a thread. A call goes on with a 16-bit number, a count of arguments, and that many values.
 */
#include <fcntl.h>

#include "tests/fuzz/fake_host.h"
#include "tests/fuzz/fake_warden.h"
#include "tests/fuzz/world.h"

#define STEPS_MAX   200
#define SLOT_BYTES  0x2000
#define SLOT_COUNT  (GUEST_MEMORY_BYTES / SLOT_BYTES)
#define LAST_SLOT   (guest_bytes + GUEST_MEMORY_BYTES - SLOT_BYTES)
#define NESTING_MAX 3

enum {
    FLAG_TRACE = 1,
    FLAG_REWRITE = 2,
    FLAG_SLOW_PATHS = 4,
    FLAG_KIND_SHIFT = 3,  /* of fake_launch's two bits */
    FLAG_STDIO_SHIFT = 5, /* of an enum fake_stdio */
};

enum step {
    STEP_JOURNAL = 24, /* a write, put in the journal. Any lower kind is a call that is made */
    STEP_SCRIBBLE,     /* an enum shared_block, a descriptor, the number of a word, and a value */
    STEP_DEED,         /* an enum fake_deed in place of the thread; a length, and bytes */
    STEP_FAIL_ALLOCATION,
    STEP_PASS_TIME,
    STEP_INTERRUPT,
    STEP_KILL,
    STEP_REFUSE_CLONE,
};

enum shared_block {
    SHARED_WINDOWS,
    SHARED_THREAD,
    SHARED_PROCESS,
    SHARED_CLOSES,
    SHARED_LEASE,
    SHARED_RING,
    SHARED_BLOCK_COUNT
};

/* A value's first byte. A lower one is the value itself. */
enum tag {
    TAG_NEGATIVE = 0xa0, /* 16 of them: -1 to -16 */
    TAG_16_BITS = 0xb0,
    TAG_32_BITS,
    TAG_64_BITS,
    TAG_ONE_BIT,
    TAG_WORKING_DIRECTORY,
    TAG_LAST_RESULT,
    TAG_END_OF_MEMORY,
    TAG_BUFFERED,     /* the first word of the last slot */
    TAG_SLOT = 0xc0,  /* 16 of them: the address of a slot of guest memory, as it is */
    TAG_BYTES = 0xd0, /* 16 of them: a length, and bytes to put in that slot first */
    TAG_WORDS = 0xe0, /* 32 of them: a count, and values to put in that slot first */
};

static long last_result;

static uint64_t read_value(struct cursor *input, unsigned depth);

static uint64_t fill_slot(struct cursor *input, uint8_t tag, unsigned depth)
{
    uint8_t *slot = guest_bytes + (size_t)(tag % SLOT_COUNT) * SLOT_BYTES;
    size_t count = tag >= TAG_BYTES ? cursor_u8(input) : 0;
    if (tag >= TAG_WORDS) {
        for (size_t i = 0; i < count % 32 && depth < NESTING_MAX; i++)
            memcpy(slot + 8 * i, &(uint64_t){read_value(input, depth + 1)}, 8);
    } else if (tag >= TAG_BYTES) {
        cursor_copy(input, slot, count);
        slot[count] = '\0';
    }
    return GUEST_MEMORY + (slot - guest_bytes);
}

static uint64_t read_value(struct cursor *input, unsigned depth)
{
    uint8_t tag = cursor_u8(input);
    switch (tag) {
    case TAG_NEGATIVE ... TAG_NEGATIVE + 15:
        return (uint64_t)(TAG_NEGATIVE - 1 - tag);
    case TAG_16_BITS ... TAG_64_BITS:
        return cursor_le(input, 2 << (tag - TAG_16_BITS));
    case TAG_ONE_BIT:
        return (uint64_t)1 << cursor_u8(input) % 64;
    case TAG_WORKING_DIRECTORY:
        return (uint64_t)AT_FDCWD;
    case TAG_LAST_RESULT:
        return last_result;
    case TAG_END_OF_MEMORY:
        return GUEST_MEMORY + GUEST_MEMORY_BYTES - cursor_u8(input);
    case TAG_BUFFERED:
        return *(const uint64_t *)(void *)LAST_SLOT;
    case TAG_SLOT ... UINT8_MAX:
        return fill_slot(input, tag, depth);
    default:
        return tag;
    }
}

static uint32_t read_call(struct cursor *input, uint64_t args[6])
{
    uint32_t nr = cursor_le(input, 2) % (SYSCALL_LIMIT + 8);
    size_t count = cursor_u8(input) % 7;
    for (size_t i = 0; i < count; i++)
        args[i] = read_value(input, 0);
    return nr < SYSCALL_LIMIT ? nr : nr - SYSCALL_LIMIT + CALL_SIGNALS;
}

static void make_call(struct cursor *input, unsigned thread)
{
    uint64_t args[6] = {0};
    uint32_t nr = read_call(input, args);
    last_result = fake_call(thread, nr, args);
}

/* The arguments are those of pwrite64, whatever the call; the bytes are those of the last slot. */
static void journal_call(struct cursor *input, struct mailbox *mailbox)
{
    uint64_t args[6] = {0};
    read_call(input, args);
    struct journal_entry entry = {.fd = args[0],
                                  .len = args[2] % SLOT_BYTES,
                                  .offset = (int64_t)args[3],
                                  .fate = ENTRY_PROMISED};

    uint64_t size = journal_entry_size(entry.len);
    if (!mailbox || !mailbox->journal || mailbox->journal_used + size > JOURNAL_MIN)
        return;
    memcpy(mempcpy(mailbox->journal + mailbox->journal_used, &entry, sizeof entry), LAST_SLOT,
           entry.len);
    mailbox->journal_used += size;
    SHARED_GLOBALS->journals_pending |= mailbox->journal_group;
}

/* As the stub finds it: a ring may have gone before the lease that names it. */
static struct shared_ring *ring_of(const struct shared_lease *lease)
{
    struct ring_name name = lease->in.ring ? lease->in : lease->out;
    struct shared_ring *ring = arena_block(name.ring);
    return (lease->rights & LEASE_RINGS) && name.ring && name.id && ring->id == name.id ? ring
                                                                                        : NULL;
}

/* Spares only what the fake stubs themselves steer by. */
static void scribble(struct cursor *input, struct mailbox *mailbox)
{
    uint8_t block = cursor_u8(input) % SHARED_BLOCK_COUNT, fd = cursor_u8(input);
    size_t at = cursor_u8(input) * sizeof(uint64_t);
    uint64_t value = read_value(input, 0);
    struct shared_fds *fds = mailbox ? mailbox->fds : NULL;
    struct shared_lease *lease =
        fds && fds->leases[fd] > LEASE_CLOSED ? arena_block(fds->leases[fd]) : NULL;
#define STORE(start, len) memcpy((char *)(start) + at % (len), &value, sizeof value)

    if (block == SHARED_WINDOWS && mailbox) {
        STORE(mailbox->windows, sizeof mailbox->windows);
        mailbox->window_count = fd;
    } else if (block == SHARED_THREAD && mailbox) {
        STORE(&mailbox->blocked,
              offsetof(struct mailbox, process) - offsetof(struct mailbox, blocked));
    } else if (block == SHARED_PROCESS && mailbox) {
        STORE(mailbox->process, sizeof *mailbox->process);
    } else if (block == SHARED_CLOSES && fds) {
        fds->leases[fd] = LEASE_CLOSED;
        mailbox->journal_has_closes = 1;
        SHARED_GLOBALS->journals_pending |= mailbox->journal_group;
    } else if (block == SHARED_LEASE && lease) {
        STORE(lease, sizeof *lease);
        lease->rights &= ~LEASE_RINGS;
    } else if (block == SHARED_RING && lease && ring_of(lease)) {
        STORE(ring_of(lease), sizeof(struct shared_ring));
    }
}

static void do_deed(struct cursor *input, enum fake_deed deed)
{
    size_t len = cursor_u8(input);
    len = MIN(len, cursor_left(input));
    fake_deed(deed, cursor_over(len ? cursor_take(input, len) : (const void *)"", len));
}

static void take_step(struct cursor *input)
{
    uint8_t first = cursor_u8(input), thread = first % 8;
    switch (first / 8) {
    case STEP_JOURNAL:
        journal_call(input, fake_mailbox(thread));
        break;
    case STEP_SCRIBBLE:
        scribble(input, fake_mailbox(thread));
        break;
    case STEP_DEED:
        do_deed(input, thread);
        break;
    case STEP_FAIL_ALLOCATION:
        world_fail_after(cursor_u8(input) % 16, 1 + thread);
        break;
    case STEP_PASS_TIME:
        fake_pass_time(MICROSECOND << 4 * thread);
        break;
    case STEP_INTERRUPT:
        fake_interrupt(thread);
        break;
    case STEP_KILL:
        fake_kill(thread);
        break;
    case STEP_REFUSE_CLONE:
        fake_refuse_clones(1 << thread);
        break;
    default:
        make_call(input, thread);
    }
}

static void run_sandbox(struct cursor *input)
{
    fake_start_lane();
    last_result = 0;
    for (int step = 0; step < STEPS_MAX && cursor_left(input) && fake_sentry_runs(); step++)
        take_step(input);
    if (!fake_sentry_runs())
        return;
    fake_kill_all(); /* which releases all that they held */
    fake_finish();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t len)
{
    struct cursor input = cursor_over(data, len);
    uint8_t flags = cursor_u8(&input);
    const struct kernel_settings wanted = {.fast_paths = !(flags & FLAG_SLOW_PATHS),
                                           .rewrite = flags & FLAG_REWRITE,
                                           .trace = flags & FLAG_TRACE,
                                           .stats = flags & FLAG_TRACE,
                                           .cpus = 1,
                                           .hostname = "fuzz"};
    world_begin();
    world_allow_failures();
    if (fake_boot(wanted) &&
        fake_launch((flags >> FLAG_STDIO_SHIFT) % FAKE_STDIO_COUNT, flags >> FLAG_KIND_SHIFT & 3))
        run_sandbox(&input);
    fake_halt();
    return 0;
}
