/*
 * The broker has the user's authority, and takes the process that it serves for hostile. It opens
 * nameless files, removes the one file that was named beforehand, and starts two programs that
 * confine themselves and write no file. It sees no change set, and exits at a bad request.
 */
#include "helpers/commit/share/broker.h"

#include <argz.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/vfs.h>
#include <sys/wait.h>

#include "abi/stored/kept.h"
#include "abi/warden/channel.h"
#include "base/host/cache.h"
#include "base/host/descriptor.h"
#include "base/host/helper.h"
#include "base/host/message.h"
#include "base/host/status.h"
#include "base/host/words.h"

#define WORDS_MAX  8
#define OWNER_ONLY (S_IRUSR | S_IWUSR)

/* A request's payload is words, each with its NUL. A reply's is a complaint, if there is one. */
enum request {
    OPEN_NAMELESS, /* in the place numbered `id` */
    REMOVE_GIVEN,
    SET_INPUT, /* for the helper that is started next */
    START,     /* with its output, and its arguments */
    FINISH,
};

static struct confinement confined;
static int channel = -1;
static pid_t broker;

/* ---- In the broker. ---- */

static char complaint[4 * KIB];

static bool note_complaint(const char *text, bool is_notice)
{
    (void)snprintf(complaint, sizeof complaint, "%.*s", (int)strlen(text) - 1, text);
    return true;
}

static void make_state_directory(void)
{
    const char *directory = kept_place(0);
    char path[PATH_MAX];

    if (confined.is_traceless || access(directory, F_OK) == 0)
        return;
    for (const char *end = directory; *end;) {
        end = strchrnul(end + 1, '/');
        (void)snprintf(path, sizeof path, "%.*s", (int)(end - directory), directory);
        make_own_directory(path);
    }
}

static bool is_memory(int directory)
{
    struct statfs fs;

    return fstatfs(directory, &fs) == 0 && (fs.f_type == TMPFS_MAGIC || fs.f_type == RAMFS_MAGIC);
}

/* A tmpfs counts against a container's memory, so one of its own directories is better. */
static int off_memory(int directory)
{
    for (size_t i = 0; confined.is_traceless && i < confined.share_count; i++)
        if (confined.shares[i].writes && is_memory(directory) && !is_memory(confined.shares[i].fd))
            return confined.shares[i].fd;
    return directory;
}

static int open_nameless(uint64_t choice)
{
    char directory[PATH_MAX];

    (void)snprintf(directory, sizeof directory, "%s", kept_place(choice) ?: "");
    if (!choice)
        make_state_directory();
    /* A nameless file can lie in a parent. The next choices may be memory, which has a limit. */
    while (!choice && confined.is_traceless && strchr(directory, '/') && access(directory, F_OK))
        *strrchr(directory, '/') = '\0';

    AUTO_CLOSE int place = open(directory, O_PATH | O_DIRECTORY | O_CLOEXEC);
    int fd =
        place < 0 ? -1 : openat(off_memory(place), ".", O_TMPFILE | O_RDWR | O_CLOEXEC, OWNER_ONLY);

    if (fd < 0)
        return -errno;
    fchmod(fd, OWNER_ONLY); /* whatever the umask */
    return fd;
}

static struct helper helper; /* its `args` are NULL unless it runs */
static int helper_input = -1;

static int start(const char **args, int output)
{
    static const char *const programs[][2] = {{"cordon-git"}, {"cordon-layer"}};
    size_t which = strcmp(args[0], *programs[0]) != 0;

    if (strcmp(args[0], *programs[which]) != 0)
        _exit(STATUS_FAILED);
    helper.args = args;
    helper.environment = strcmp(args[1], "programs") == 0 ? (const char **)environ : NULL;

    int error = helper_start(&helper, helper_input, output);

    helper.args = error ? NULL : programs[which]; /* the request's words do not last */
    fd_close_at(&helper_input);
    helper_input = -1;
    return error;
}

/* Returns 0 or -errno, or for OPEN_NAMELESS a descriptor. */
static int grant(struct message_header request, const char **words, int fd)
{
    if (request.type == OPEN_NAMELESS)
        return open_nameless(request.id);
    if (request.type == REMOVE_GIVEN && confined.given)
        return unlink(TAKE(confined.given)) ? -errno : 0;
    if (request.type == SET_INPUT && helper_input < 0)
        return (helper_input = fcntl(fd, F_DUPFD_CLOEXEC, 0)) < 0 ? -errno : 0;
    if (request.type == START && words[1] && !helper.args)
        return start(words, fd);
    if (request.type != FINISH || !words[1] || !helper.args)
        _exit(STATUS_FAILED);

    int error = helper_finish(&helper, words[0], words[1]);

    helper.args = NULL;
    return error;
}

static _Noreturn void serve(void)
{
    static char payload[MESSAGE_PAYLOAD_MAX];

    message_divert(note_complaint);
    for (;;) {
        struct message_header header;
        char *words[WORDS_MAX + 1] = {0};
        AUTO_CLOSE int fd = -1;
        long len = channel_receive(channel, &header, payload, sizeof payload, &fd, 0);

        if (len < 0 || (len && payload[len - 1]) || argz_count(payload, len) > WORDS_MAX)
            _exit(STATUS_FAILED);
        argz_extract(payload, len, words);
        *complaint = '\0';

        int result = grant(header, (const char **)words, fd);
        AUTO_CLOSE int opened = header.type == OPEN_NAMELESS ? MAX(result, -1) : -1;

        header.status = MIN(result, 0);
        if (channel_send(channel, &header, complaint, strlen(complaint), opened, 0))
            _exit(STATUS_FAILED);
    }
}

/* ---- In the process that is confined. ---- */

static int start_broker(void)
{
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) || (broker = fork()) < 0)
        return -errno;
    channel = ends[!broker];
    close(ends[!!broker]);
    if (broker)
        return 0;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    serve();
}

int broker_confine(const struct confinement *confinement)
{
    struct grant *grants = NULL;
    size_t count = 0;

    confined = *confinement;
    if (confined.keeps)
        make_state_directory();

    int error = start_broker();

    for (; count < confined.share_count; count++) {
        grants = array_grow(grants, count, sizeof *grants);
        grants[count] = confined.shares[count];
    }
    for (size_t i = 0; !confined.is_traceless && kept_place(i); i++) {
        grants = array_grow(grants, count, sizeof *grants);
        grants[count++] = (struct grant){open(kept_place(i), O_PATH | O_DIRECTORY), true};
    }
    error = error ?: confine_to_writing(grants, count);
    while (count > confined.share_count)
        fd_close_at(&grants[--count].fd);
    free(grants);
    return error ? complain_errno(error, "cannot confine cordon-commit") : 0;
}

void broker_stop(void)
{
    if (broker > 0 && close(channel) == 0)
        waitpid(broker, NULL, 0);
}

bool broker_leaves_no_trace(void)
{
    return confined.is_traceless;
}

/* `words` may be NULL. Returns what `grant` did. */
static int ask(struct message_header header, const char *const *words, int fd)
{
    AUTO_TEXT struct text payload = {0};
    char said[sizeof complaint];

    for (; words && *words; words++)
        text_append(&payload, *words, strlen(*words) + 1);

    long len =
        payload.failed ? -ENOMEM : channel_send(channel, &header, payload.data, payload.len, fd, 0);

    len = len ?: channel_receive(channel, &header, said, sizeof said, &fd, 0);
    if (len < 0)
        return complain_errno((int)len, "cordon-commit cannot reach its broker");
    if (len)
        complain(0, "%.*s", (int)len, said);
    return header.status ?: header.type != OPEN_NAMELESS ? 0 : fd < 0 ? -EMFILE : fd;
}

int broker_open_nameless(size_t choice)
{
    return ask((struct message_header){OPEN_NAMELESS, .id = choice}, NULL, -1);
}

void broker_remove_given(void)
{
    ask((struct message_header){.type = REMOVE_GIVEN}, NULL, -1);
}

int broker_start_helper(const char *const *args, int input, int output)
{
    return ask((struct message_header){.type = SET_INPUT}, NULL, input)
               ?: ask((struct message_header){.type = START}, args, output);
}

int broker_finish_helper(const char *what, const char *path)
{
    return ask((struct message_header){.type = FINISH}, (const char *[]){what, path, NULL}, -1);
}

int broker_run(const char *const *args, int input, const char *what, const char *path)
{
    int output = memfd_holding(NULL, 0);

    if (output < 0)
        return complain_errno(output, "cannot %s %s", what, path);
    lseek(input, 0, SEEK_SET);

    int error = broker_start_helper(args, input, output) ?: broker_finish_helper(what, path);

    if (error)
        close(output);
    else
        lseek(output, 0, SEEK_SET);
    return error ?: output;
}
