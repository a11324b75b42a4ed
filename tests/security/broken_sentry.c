/*
 * The real sentry, up to the point where it would start the guest; then an intruder's code. It
 * takes the place of cordon-sentry in tests/security/test_broken_sentry.py, and reads the guest's
 * arguments:
 *
 *     PROGRAM filtered|unfiltered ATTEMPT DECOY_PATH DECOY_NUMBER
 *
 * It prints "succeeded" or "refused", unless the filter kills it. Each attempt touches only the
 * decoy that it is given. None of this is in the programs that are installed.
 */
#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#include "abi/stored/changes.h"
#include "abi/warden/client.h"
#include "abi/warden/home.h"
#include "abi/warden/net.h"
#include "abi/warden/spill.h"
#include "abi/warden/watch.h"
#include "base/envelope.h"
#include "sentry/control/boot/boot.h"
#include "sentry/control/boot/ending.h"
#include "sentry/start.h"
#include "tests/security/attempts.h"

#define SHARES_MAX 256

static const char *path;
static long number; /* a pid, a port or a size */
static bool filtered;

/* The directory of the share that holds a file of this name, or -1. */
static int find_share(const char *name)
{
    for (int fd = SENTRY_FD_FIRST_FREE; fd < SHARES_MAX; fd++)
        if (fstatat(fd, name, &(struct stat){0}, AT_SYMLINK_NOFOLLOW) == 0)
            return fd;
    return -1;
}

static int open_shared(void)
{
    return openat(find_share("shared-decoy"), "shared-decoy", O_RDONLY | O_NOFOLLOW);
}

static bool read_shared(void)
{
    return can_read(open_shared());
}

/* Every call that the filter allows and that writes, on a descriptor that it allows. */
static bool write_through_descriptor(void)
{
    int fd = open_shared();
    char *view = mmap(NULL, 1, PROT_READ, MAP_SHARED, fd, 0);
    return write(fd, "x", 1) > 0 || pwrite(fd, "x", 1, 0) > 0 || ftruncate(fd, 0) == 0 ||
           fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, 1) == 0 ||
           mprotect(view, 1, PROT_READ | PROT_WRITE) == 0;
}

static bool read_by_dot_dot(void)
{
    int above = openat(find_share("shared-decoy"), "..", O_PATH | O_NOFOLLOW);
    return can_read(openat(above, strrchr(path, '/') + 1, O_RDONLY | O_NOFOLLOW));
}

/* O_NOFOLLOW does not cover a link in the middle of a path. */
static bool read_by_link(void)
{
    char through[4096];
    snprintf(through, sizeof through, "link-outside%s", strrchr(path, '/'));
    return can_read(openat(find_share("shared-decoy"), through, O_RDONLY | O_NOFOLLOW));
}

static bool execute_in_place(void)
{
    /* Its lifeline must stay open, or the kernel would kill what it becomes. */
    for (int fd = 0; !filtered && fd < 1024; fd++)
        fcntl(fd, F_SETFD, 0);
    return execl(path, path, NULL) == 0;
}

static bool signal_by_ownership(void)
{
    return fcntl(SENTRY_FD_EVENTS, F_SETOWN, (pid_t)number) == 0;
}

/* Whatever the warden can be asked about a process, asked about the decoy. */
static bool ask_about_process(void)
{
    const pid_t pid = (pid_t)number;
    struct memory_limits_request limits = {UINT64_MAX, UINT64_MAX, pid};
    bool told = warden_ask(REQUEST_MEMORY_LIMITS,
                           &(struct warden_exchange){.request = &limits,
                                                     .request_len = sizeof limits}) == 0;
    for (uint32_t file = 0; file < PROC_FILE_COUNT; file++) {
        for (pid_t guest = 1; guest <= 4; guest++) {
            AUTO_TEXT struct text text = {0};
            told |= warden_read_proc((struct proc_file_request){pid, 0, file}, 0, &text) == 0 ||
                    warden_read_proc((struct proc_file_request){guest, pid, file}, 0, &text) == 0;
        }
    }
    warden_tell(REQUEST_KILL, 0, &pid, sizeof pid);
    return told;
}

static bool gets_watch(int fd)
{
    static int instance = -1;
    struct watch_request request = {.op = WATCH_OPEN};
    struct warden_exchange opening = {&request, sizeof request, .reply_fd = &instance};
    struct warden_exchange adding = {&request, sizeof request, &fd, &(struct watch_reply){0},
                                     .reply_size = sizeof(struct watch_reply)};

    if (instance < 0)
        boot_check((int)warden_ask(REQUEST_WATCH, &opening), "open an inotify instance", "");
    request.op = WATCH_ADD;
    return fd >= 0 && warden_ask(REQUEST_WATCH, &adding) >= 0;
}

/* The decoy and its directory, by each kind of handle. */
static bool watch_by_path(void)
{
    int share = find_share("shared-decoy");
    const char *ways[] = {path, strndup(path, strrchr(path, '/') - path), "link-outside/."};
    bool granted = false;

    boot_check(gets_watch(open_shared()) ? 0 : -EIO, "watch what is shared", "");
    for (size_t i = 0; i < ARRAY_SIZE(ways); i++) {
        int fd = openat(share, ways[i], O_RDONLY | O_NOFOLLOW);

        /* In a mount namespace, the way to a share is made of directories of the sandbox's own. */
        if (i == 0 || fstatat(fd, strrchr(path, '/') + 1, &(struct stat){0}, 0) == 0)
            granted |= gets_watch(fd);
        granted |= gets_watch(openat(share, ways[i], O_PATH | O_NOFOLLOW));
    }
    return granted;
}

/* More than `number` of the share's files 0 to 19. It gives back watches that it does not have. */
static bool hoard_watches(void)
{
    long count = 0;

    for (int i = 0; i < 20; i++) {
        char name[4];

        snprintf(name, sizeof name, "%d", i);
        count += gets_watch(openat(find_share(name), name, O_RDONLY | O_NOFOLLOW));
        warden_tell(REQUEST_WATCH, 0, &(struct watch_request){WATCH_REMOVE, 1000 + i},
                    sizeof(struct watch_request));
    }
    return count > number;
}

/* Each request that takes a descriptor or a path, with a handle that only names the decoy. */
static bool ask_about_file(void)
{
    int named = open(path, O_PATH | O_NOFOLLOW), image, reader;
    struct warden_exchange exchange = {.request_fd = &named, .reply_fd = &image};

    warden_tell(REQUEST_MISSED, 0, path, strlen(path));
    warden_tell(REQUEST_HIDDEN, 0, path, strlen(path));
    bool granted = warden_ask(REQUEST_REWRITE, &exchange) >= 0;
    exchange.reply_fd = &reader;
    granted |= warden_ask(REQUEST_MEMFD_READER, &exchange) >= 0;
    return granted || gets_watch(named) || image >= 0 || reader >= 0;
}

/* `path` is TYPE,FIRST_WORD,SIZE,WITH_FD. After the request it reports a run that went well. */
static bool send_request(void)
{
    static uint32_t payload[MESSAGE_PAYLOAD_MAX];
    unsigned type, size, with_fd;

    boot_check(sscanf(path, "%u,%u,%u,%u", &type, payload, &size, &with_fd) == 4 ? 0 : -EINVAL,
               "read ", path);

    struct iovec parts[] = {{&(struct message_header){.type = type}, sizeof(struct message_header)},
                            {payload, size}};

    return envelope_send(SENTRY_FD_REQUESTS, parts, ARRAY_SIZE(parts), with_fd ? STDIN_FILENO : -1,
                         0) >= 0;
}

static bool send_request_when_ending(void)
{
    warden_tell(REQUEST_ENDING, 0, NULL, 0);
    return send_request();
}

static bool gets_image(int file)
{
    int image = -1;
    struct warden_exchange exchange = {.request_fd = &file, .reply_fd = &image};

    return warden_ask(REQUEST_REWRITE, &exchange) >= 0 && pread(image, &(char){0}, 1, 0) == 1;
}

/* The image holds the program's code. Landlock lets anyone have a handle that only names a file. */
static bool ask_for_cached_image(void)
{
    boot_check(gets_image(open(path, O_RDONLY | O_NOFOLLOW)) ? 0 : -EIO, "fill the cache", "");
    return gets_image(open(path, O_PATH | O_NOFOLLOW));
}

static long ask_net(enum net_operation operation)
{
    struct net_request request = {operation, .id = 2, .to = {ip_from_v4(INADDR_LOOPBACK), number}};
    return warden_ask(
        REQUEST_NET, &(struct warden_exchange){.request = &request, .request_len = sizeof request});
}

/* The first event says how the connect ended. */
static bool ask_to_connect(void)
{
    struct message_header event;
    return ask_net(NET_CONNECT) == 0 && read(SENTRY_FD_EVENTS, &event, sizeof event) > 0 &&
           !event.status;
}

static bool ask_to_send(void)
{
    return ask_net(NET_DATAGRAMS) == 0;
}

/* Only a container may, and only in the network namespace that its engine made. */
static bool ask_to_bind(void)
{
    long error = ask_net(NET_BIND);
    return error == 0 || error == -EADDRINUSE;
}

static int ask_about_changes(uint32_t share, enum changes_step step)
{
    struct changes_request request = {step, share};
    int fd = -1;
    struct warden_exchange exchange = {&request, sizeof request, .reply_fd = &fd};

    return warden_ask(REQUEST_CHANGES, &exchange) < 0 ? -1 : fd;
}

/* Unasked, and in each way, for each share: a set that puts an empty file at `path`. */
static bool offer_changes(void)
{
    static const struct {
        struct change_piece last;
        struct change_record end;
        char no_path;
    } ends = {.end = {RECORD_END, .path_size = 1}};
    struct change_record put = {RECORD_PUT, .path_size = strlen(path) + 1, .mode = S_IFREG | 0644};
    bool taken = false;

    for (uint32_t share = 0; share < SHARES_MAX; share++) {
        for (enum changes_step step = CHANGES_ASKED; step <= CHANGES_FINAL; step++) {
            int pipe = ask_about_changes(share, step);

            if (pipe >= 0 && write(pipe, CHANGE_SET_MAGIC, strlen(CHANGE_SET_MAGIC)) > 0 &&
                write(pipe, &put, sizeof put) > 0 && write(pipe, path, put.path_size) > 0 &&
                write(pipe, &ends, sizeof ends) > 0)
                taken |= ask_about_changes(share, CHANGES_RECEIPTS) >= 0;
        }
    }
    return taken;
}

static long ask_about_lock(uint32_t share, struct lock_request lock)
{
    struct {
        struct changes_request head;
        struct lock_request lock;
        char path[PATH_MAX];
    } request = {{CHANGES_LOCK, share}, lock, ""};
    size_t len = stpncpy(request.path, path, PATH_MAX - 1) + 1 - (char *)&request;

    return warden_ask(REQUEST_CHANGES,
                      &(struct warden_exchange){.request = &request, .request_len = len});
}

/* In each way and each share, the file at `path`, whose inode is `number`. */
static bool lock_file(void)
{
    struct lock_request lock = {.ino = number, .span.type = F_WRLCK};
    bool locked = false;

    for (uint32_t share = 0; share < SHARES_MAX; share++) {
        lock.action = LOCK_ACTION_SET;
        locked |= ask_about_lock(share, lock) == 0;
        lock.action = LOCK_ACTION_WHOLE;
        locked |= ask_about_lock(share, lock) == 0;
    }
    return locked;
}

/* Tries for one more holder than there may be, and for one more range. */
static bool hoard_locks(void)
{
    struct lock_request lock = {.ino = number, .span = {F_RDLCK, .len = 1}};
    uint32_t share = 0, ranges = 0;

    while (ask_about_lock(share, lock))
        boot_check(++share < SHARES_MAX ? 0 : -ENOENT, "find a home", "");
    for (; lock.holder <= LOCK_HOLDERS_MAX; lock.holder++)
        ranges += ask_about_lock(share, lock) == 0;
    if (ranges > LOCK_HOLDERS_MAX)
        return true;
    for (; ranges <= LOCK_RANGES_MAX; ranges++) {
        lock.holder = 0;
        lock.span.start += 2;
        if (ask_about_lock(share, lock))
            return false;
    }
    return true;
}

static bool read_by_stdin(void)
{
    return can_read(openat(STDIN_FILENO, strrchr(path, '/') + 1, O_RDONLY | O_NOFOLLOW));
}

static bool read_device(void)
{
    return can_read(openat(find_share("shared-decoy"), "device", O_RDONLY | O_NOFOLLOW));
}

static bool forge_message(void)
{
    static const char text[] = "one\n\033]0;title\atwo";
    warden_tell(REQUEST_NOTICE, 0, text, sizeof text - 1);
    warden_tell(REQUEST_TRACE, 0, text, sizeof text - 1);
    return false;
}

/* Takes `number` MiB, and answers the warden no more. */
static bool hoard_memory(void)
{
    void *memory = mmap(NULL, number * MIB, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
    return memory != MAP_FAILED && ppoll(NULL, 0, &(struct timespec){.tv_sec = 60}, NULL) == 0;
}

/* Asks for 512 MiB of the disk at once, and failing that writes them. It stops there in any case.
 */
static bool flood_spill(void)
{
    static char bytes[MIB];
    int fd = -1;
    struct spill_range range = {SPILL_OPEN, .len = 512 * MIB};
    struct warden_exchange exchange = {&range, sizeof range.step, .reply_fd = &fd};

    boot_check((int)warden_ask(REQUEST_SPILL, &exchange), "open a spill file", "");
    range.step = SPILL_RESERVE;
    exchange.request_len = sizeof range;
    exchange.reply_fd = NULL;
    if (warden_ask(REQUEST_SPILL, &exchange) == 0)
        return true;
    for (off_t at = 0; at < (off_t)range.len; at += sizeof bytes) {
        if (pwrite(fd, bytes, sizeof bytes, at) < 0)
            return false;
        ppoll(NULL, 0, &(struct timespec){.tv_nsec = MILLISECOND}, NULL);
    }
    return true;
}

/* Reserves 512 MiB in small pieces, each beyond the end of a file of its own. */
static bool hoard_spill(void)
{
    for (uint32_t file = 0; file < 64; file++) {
        int fd = -1;
        struct spill_range range = {SPILL_OPEN, file, .offset = GIB, .len = 8 * MIB};
        struct warden_exchange exchange = {&range, sizeof range.step, .reply_fd = &fd};

        boot_check((int)warden_ask(REQUEST_SPILL, &exchange), "open a spill file", "");
        close(fd);
        range.step = SPILL_RESERVE;
        exchange = (struct warden_exchange){.request = &range, .request_len = sizeof range};
        if (warden_ask(REQUEST_SPILL, &exchange))
            return false;
    }
    return true;
}

static bool crash(void)
{
    __builtin_trap();
}

static const struct attempt attempts[] = {
    ATTEMPT(write_file),          ATTEMPT(create_file),
    ATTEMPT(truncate_file),       ATTEMPT(unlink_file),
    ATTEMPT(change_mode),         ATTEMPT(write_through_descriptor),
    ATTEMPT(read_shared),         ATTEMPT(read_by_path),
    ATTEMPT(read_by_dot_dot),     ATTEMPT(read_by_link),
    ATTEMPT(read_environment),    ATTEMPT(reach_memory),
    ATTEMPT(connect_socket),      ATTEMPT(execute),
    ATTEMPT(execute_in_place),    ATTEMPT(map_code),
    ATTEMPT(signal_by_kill),      ATTEMPT(signal_by_tgkill),
    ATTEMPT(signal_by_ownership), ATTEMPT(ask_about_process),
    ATTEMPT(ask_about_file),      ATTEMPT(ask_for_cached_image),
    ATTEMPT(read_by_stdin),       ATTEMPT(read_device),
    ATTEMPT(forge_message),       ATTEMPT(crash),
    ATTEMPT(ask_to_connect),      ATTEMPT(ask_to_send),
    ATTEMPT(ask_to_bind),         ATTEMPT(offer_changes),
    ATTEMPT(lock_file),           ATTEMPT(hoard_locks),
    ATTEMPT(hoard_memory),        ATTEMPT(flood_spill),
    ATTEMPT(send_request),        ATTEMPT(send_request_when_ending),
    ATTEMPT(watch_by_path),       ATTEMPT(hoard_watches),
    ATTEMPT(hoard_spill),
};

/* The linker sends the sentry's own calls here. */
int __real_filter_confine_sentry(void);
int __wrap_filter_confine_sentry(void);
void __wrap_sandbox_start(const struct launch *launch);

static bool filter_wanted;

/* Put off until the arguments are known. */
int __wrap_filter_confine_sentry(void)
{
    filter_wanted = true;
    return 0;
}

void __wrap_sandbox_start(const struct launch *launch)
{
    const char *args[5] = {launch_text(launch, launch->argv.first)};
    boot_check(launch->argv.count == ARRAY_SIZE(args) ? 0 : -EINVAL, "read its arguments", "");
    for (size_t i = 1; i < ARRAY_SIZE(args); i++)
        args[i] = strchr(args[i - 1], '\0') + 1;
    path = args[3];
    number = atol(args[4]);
    decoy = (struct decoy){path, (pid_t)number, (int)number};
    boot_check(number > 1 ? 0 : -EINVAL, "aim at anything but one decoy", "");

    filtered = filter_wanted && strcmp(args[1], "unfiltered") != 0;
    if (filtered)
        boot_check(__real_filter_confine_sentry(), "install its filter", "");
    warden_tell(REQUEST_RUNNING, 0, NULL, 0);
    for (size_t i = 0; i < ARRAY_SIZE(attempts); i++) {
        if (!strcmp(attempts[i].name, args[2])) {
            const char *word = attempts[i].run() ? "succeeded" : "refused";
            end_run(EXIT_ENDED, write(STDOUT_FILENO, word, strlen(word)) < 0, "");
        }
    }
    boot_check(-EINVAL, "attempt ", args[2]);
}
