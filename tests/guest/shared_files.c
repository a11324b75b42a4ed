/*
 * Threads and processes take turns at a few files, by a seeded plan, and check each answer against
 * a model in shared memory. A turn is passed on without a syscall, so whatever cordon has put off
 * or leased out is still so when the next actor looks.
 *
 *     shared_files --helper run SEED TURNS
 *
 * works on the files f0, f1... of the working directory, as they are, and prints a digest.
 */
#include <sys/stat.h>

#include "tests/guest/support.h"

enum {
    NAMES = 4,
    SLOTS = 3,
    PROCESSES = 3, /* the last has a second thread */
    ACTORS = PROCESSES + 1,
    OPENS = 2 * ACTORS * SLOTS + 1,
    INODES = OPENS + NAMES + 1,
    SIZE_MAX_BYTES = 300 * 1024,
    TRANSFER_MAX = 80 * 1024,
};

struct inode {
    int refs;
    off_t size;
    char bytes[SIZE_MAX_BYTES + TRANSFER_MAX]; /* zeroes beyond the size */
};

struct open_file {
    int refs, flags;
    struct inode *inode;
    off_t position;
};

struct slot {
    int fd;
    struct open_file *file; /* NULL if it is empty */
};

static struct model {
    uint64_t random, digest;
    int turn, turns_left;
    bool child_done;
    struct inode *names[NAMES];
    struct open_file files[OPENS];
    struct inode inodes[INODES];
} * model;

static char buffer[TRANSFER_MAX]; /* used only by whoever has the turn */

static unsigned pick(unsigned limit)
{
    model->random = model->random * 6364136223846793005 + 1442695040888963407;
    return (model->random >> 33) % limit;
}

static long digest(long value)
{
    model->digest = (model->digest ^ value) * 0x100000001b3;
    return value;
}

#define CHECK_ANSWER(call, expected) CHECK_EQ(digest(call), expected)

static const char *path_of(unsigned name)
{
    static const char *const paths[NAMES] = {"f0", "f1", "f2", "f3"};
    return paths[name];
}

static size_t pick_length(void)
{
    return 1 + pick(pick(16) ? pick(2) ? 40 : 5000 : TRANSFER_MAX);
}

static off_t pick_offset(const struct inode *inode)
{
    off_t offset = pick(8) ? pick(inode->size + 1) : inode->size + pick(70000);
    return MIN(offset, SIZE_MAX_BYTES);
}

/* ---- The model. ---- */

static void resize(struct inode *inode, off_t size)
{
    if (size < inode->size)
        memset(inode->bytes + size, 0, inode->size - size);
    inode->size = size;
}

static struct inode *new_inode(void)
{
    struct inode *inode = model->inodes;
    while (inode->refs)
        inode++;
    resize(inode, 0);
    inode->refs = 1;
    return inode;
}

static void drop_name(unsigned name)
{
    if (model->names[name])
        TAKE(model->names[name])->refs--;
}

static void drop_file(struct open_file *file)
{
    if (file && --file->refs == 0)
        file->inode->refs--;
}

/* ---- What an actor can do with a name. ---- */

static void close_slot(struct slot *slot)
{
    if (!slot->file)
        return;
    CHECK_ANSWER(close(slot->fd), 0);
    if (!pick(4))
        CHECK_ERRNO(lseek(slot->fd, 0, SEEK_CUR), EBADF);
    drop_file(TAKE(slot->file));
}

static void open_slot(struct slot *slot)
{
    static const int choices[] = {O_RDONLY,
                                  O_RDWR,
                                  O_RDWR | O_CREAT,
                                  O_WRONLY | O_CREAT,
                                  O_RDWR | O_CREAT | O_TRUNC,
                                  O_RDWR | O_CREAT | O_APPEND};
    unsigned name = pick(NAMES);
    int flags = choices[pick(ARRAY_SIZE(choices))];
    if (!model->names[name] && !(flags & O_CREAT)) {
        CHECK_ERRNO(open(path_of(name), flags), ENOENT);
        return;
    }
    slot->fd = CHECK_OK(open(path_of(name), flags, 0644));
    struct inode *inode = model->names[name] = model->names[name] ?: new_inode();
    if (flags & O_TRUNC)
        resize(inode, 0);
    inode->refs++;
    for (slot->file = model->files; slot->file->refs;)
        slot->file++;
    *slot->file = (struct open_file){.refs = 1, .flags = flags, .inode = inode};
}

static void stat_name(unsigned name)
{
    struct stat st;
    struct statx stx;
    if (!model->names[name]) {
        CHECK_ERRNO(stat(path_of(name), &st), ENOENT);
        CHECK_ERRNO(access(path_of(name), F_OK), ENOENT);
        return;
    }
    CHECK_OK(stat(path_of(name), &st));
    CHECK_OK(statx(AT_FDCWD, path_of(name), 0, STATX_SIZE, &stx));
    CHECK_ANSWER(st.st_size, model->names[name]->size);
    CHECK_ANSWER(stx.stx_size, st.st_size);
}

static void change_name(unsigned name)
{
    struct inode *inode = model->names[name];
    unsigned other = (name + 1 + pick(NAMES - 1)) % NAMES;
    if (!inode) {
        CHECK_ERRNO(unlink(path_of(name)), ENOENT);
    } else if (!pick(3)) {
        resize(inode, pick_offset(inode));
        CHECK_OK(truncate(path_of(name), inode->size));
    } else if (pick(2)) {
        CHECK_OK(unlink(path_of(name)));
        drop_name(name);
    } else {
        CHECK_OK(rename(path_of(name), path_of(other)));
        drop_name(other);
        model->names[other] = TAKE(model->names[name]);
    }
}

/* ---- With a descriptor. ---- */

static void fill(char *bytes, size_t len)
{
    unsigned first = pick(251);
    for (size_t i = 0; i < len; i++)
        bytes[i] = (char)(1 + (first + i) % 251);
}

static void write_slot(struct slot *slot, bool positioned)
{
    struct open_file *file = slot->file;
    struct inode *inode = file->inode;
    size_t len = pick_length();
    off_t offset = positioned ? pick_offset(inode) : file->position;
    off_t at = file->flags & O_APPEND ? inode->size : offset;
    if (at > SIZE_MAX_BYTES)
        return;
    fill(buffer, len);
    ssize_t count =
        positioned ? pwrite(slot->fd, buffer, len, offset) : write(slot->fd, buffer, len);
    if ((file->flags & O_ACCMODE) == O_RDONLY) {
        CHECK(count == -1 && errno == EBADF);
        return;
    }
    CHECK_ANSWER(count, len);
    memcpy(inode->bytes + at, buffer, len);
    inode->size = MAX(inode->size, at + count);
    if (!positioned)
        file->position = at + count;
}

static void read_slot(struct slot *slot, bool positioned)
{
    struct open_file *file = slot->file;
    off_t len = (off_t)pick_length();
    off_t at = positioned ? pick_offset(file->inode) : file->position;
    ssize_t count = positioned ? pread(slot->fd, buffer, len, at) : read(slot->fd, buffer, len);
    if ((file->flags & O_ACCMODE) == O_WRONLY) {
        CHECK(count == -1 && errno == EBADF);
        return;
    }
    CHECK_ANSWER(count, MIN(len, MAX(file->inode->size - at, 0)));
    CHECK(memcmp(buffer, file->inode->bytes + at, count) == 0);
    if (!positioned)
        file->position += count;
}

static void seek_slot(struct slot *slot)
{
    struct open_file *file = slot->file;
    int whence = (int)pick(3);
    off_t offset = whence == SEEK_SET ? pick_offset(file->inode) : 0;
    if (whence != SEEK_CUR)
        file->position = whence == SEEK_END ? file->inode->size : offset;
    CHECK_ANSWER(lseek(slot->fd, offset, whence), file->position);
}

static void stat_slot(struct slot *slot)
{
    struct stat st;
    CHECK_OK(fstat(slot->fd, &st));
    CHECK_ANSWER(st.st_size, slot->file->inode->size);
}

static void map_slot(struct slot *slot)
{
    struct inode *inode = slot->file->inode;
    int mode = slot->file->flags & O_ACCMODE;
    if (!inode->size || mode == O_WRONLY)
        return;
    bool stores = mode == O_RDWR && pick(2);
    char *bytes =
        CHECK_OK(mmap(NULL, inode->size, stores ? READ_WRITE : PROT_READ, MAP_SHARED, slot->fd, 0));
    CHECK(memcmp(bytes, inode->bytes, inode->size) == 0);
    if (stores) {
        unsigned at = pick(inode->size);
        bytes[at] = inode->bytes[at] = (char)pick(256);
    }
    CHECK_OK(munmap(bytes, inode->size));
}

static void truncate_slot(struct slot *slot)
{
    if ((slot->file->flags & O_ACCMODE) == O_RDONLY)
        return;
    resize(slot->file->inode, pick_offset(slot->file->inode));
    CHECK_OK(ftruncate(slot->fd, slot->file->inode->size));
}

static void duplicate(const struct slot *from, struct slot *to)
{
    if (from == to)
        return;
    to->fd = CHECK_OK(to->file ? dup2(from->fd, to->fd) : dup(from->fd));
    from->file->refs++;
    drop_file(to->file);
    to->file = from->file;
}

/* ---- Turns. ---- */

static void step(struct slot slots[SLOTS], struct slot *slot)
{
    unsigned roll = pick(100);
    if (roll < 10)
        stat_name(pick(NAMES));
    else if (roll < 13)
        change_name(pick(NAMES));
    else if (!slot->file)
        open_slot(slot);
    else if (roll < 58)
        write_slot(slot, roll < 25);
    else if (roll < 76)
        read_slot(slot, roll < 68);
    else if (roll < 86)
        seek_slot(slot);
    else if (roll < 93)
        stat_slot(slot);
    else if (roll < 94)
        map_slot(slot);
    else if (roll < 96)
        truncate_slot(slot);
    else if (roll < 97)
        duplicate(slot, &slots[pick(SLOTS)]);
    else
        close_slot(slot);
}

static void take_steps(struct slot slots[SLOTS])
{
    struct slot *slot = &slots[pick(SLOTS)];
    for (unsigned steps = 1 + pick(40); steps; steps--)
        step(slots, slot);
}

/* A child takes the turn with what it inherits, and is killed before it makes another call. */
static void pass_to_child(struct slot slots[SLOTS])
{
    for (int i = 0; i < SLOTS; i++) {
        if (slots[i].file)
            slots[i].file->refs++;
    }
    model->child_done = false;
    pid_t child = CHILD({
        take_steps(slots);
        for (int i = 0; i < SLOTS; i++)
            drop_file(slots[i].file);
        STORE_SHARED(model->child_done, true);
        for (;;)
            sched_yield();
    });
    for (unsigned spins = 1; !LOAD_SHARED(model->child_done); spins++) {
        sched_yield();
        CHECK(spins % 10000 || waitpid(child, NULL, WNOHANG) == 0);
    }
    kill_and_reap(child);
}

static void *act(void *number)
{
    struct slot slots[SLOTS] = {0};
    for (int turn; (turn = LOAD_SHARED(model->turn)) >= 0;) {
        if (turn != (intptr_t)number) {
            sched_yield();
            continue;
        }
        if (pick(20))
            take_steps(slots);
        else
            pass_to_child(slots);
        STORE_SHARED(model->turn, --model->turns_left ? (int)pick(ACTORS) : -1);
    }
    return NULL;
}

/* Returns the file's size, or -1 if there is none. */
static ssize_t read_whole(unsigned name, struct inode *into)
{
    int fd = open(path_of(name), O_RDONLY);
    if (fd < 0)
        return -1;
    into->size = CHECK_OK(read(fd, into->bytes, sizeof into->bytes));
    CHECK_OK(close(fd));
    return into->size;
}

static void run(uint64_t seed, int turns)
{
    static struct inode found;
    model = map_shared(page_up(sizeof *model) / PAGE_BYTES);
    model->random = seed;
    model->turns_left = turns;
    for (unsigned name = 0; name < NAMES; name++) {
        model->names[name] = new_inode();
        if (read_whole(name, model->names[name]) < 0)
            drop_name(name);
    }

    for (intptr_t i = 0; i < PROCESSES - 1; i++)
        CHILD(act((void *)i));
    CHILD(pthread_t thread = start_thread(act, (void *)PROCESSES); act((void *)(PROCESSES - 1));
          join_thread(thread));
    for (int status; wait(&status) > 0;) {
        STORE_SHARED(model->turn, -1);
        CHECK_EQ(status, 0);
    }

    for (unsigned name = 0; name < NAMES; name++) {
        const struct inode *inode = model->names[name];
        CHECK_ANSWER(read_whole(name, &found), inode ? inode->size : -1);
        CHECK(!inode || memcmp(found.bytes, inode->bytes, inode->size) == 0);
    }
}

TEST_WITH_LIMIT(every_answer_is_the_models, 120)
{
    run(1, 200);
}

HELPER(run)
{
    CHECK_EQ(argc, 3);
    run(strtoull(argv[1], NULL, 10), atoi(argv[2]));
    printf("%016lx\n", model->digest);
    return 0;
}
