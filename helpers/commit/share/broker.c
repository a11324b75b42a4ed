/*
 * The broker has the user's authority, and takes the process that it serves for hostile. It opens
 * nameless files, removes the one file that was named beforehand, and starts two programs that
 * confine themselves and write no file. It sees no change set, and exits at a bad request.
 */
#include "helpers/commit/share/broker.h"

#include <argz.h>
#include <linux/magic.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/vfs.h>
#include <sys/wait.h>

#include "abi/stored/kept.h"
#include "abi/warden/channel.h"
#include "base/host/cache.h"
#include "base/host/helper.h"
#include "base/host/status.h"
#include "helpers/commit/share/share.h"

#define WORDS_MAX  8
#define OWNER_ONLY (S_IRUSR | S_IWUSR)

/* A request's payload is words, each with its NUL. A reply's is a complaint, if there is one. */
enum request {
    OPEN_NAMELESS, /* in the place numbered `id` */
    REMOVE_GIVEN,
    RUN, /* a helper_job, with its input. A second message brings its output */
};

static struct confinement confined;
static int channel = -1;
static pid_t broker;

/* ---- In the broker, though open_nameless serves both. ---- */

static char complaint[4 * KIB];

static bool note_complaint(const char *text, bool is_notice)
{
    (void)snprintf(complaint, sizeof complaint, "%.*s", (int)strlen(text) - 1, text);
    return true;
}

static void make_state_directory(void)
{
    const char *directory = kept_place(0);

    if (confined.is_traceless || access(directory, F_OK) == 0)
        return;
    for (const char *end = directory; *end;) {
        end = strchrnul(end + 1, '/');
        make_own_directory(path_printf("%.*s", (int)(end - directory), directory).text);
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

static int run(const char **words, int input)
{
    struct helper helper = {.args = words + 2};
    struct message_header header;
    AUTO_CLOSE int output = -1;

    if ((strcmp(words[2], "cordon-git") != 0 && strcmp(words[2], "cordon-layer") != 0) ||
        channel_receive(channel, &header, NULL, 0, &output, 0))
        _exit(STATUS_FAILED);
    helper.environment = strcmp(words[3], "programs") == 0 ? (const char **)environ : NULL;
    return helper_start(&helper, input, output) ?: helper_finish(&helper, words[0], words[1]);
}

/* Returns 0 or -errno, or for OPEN_NAMELESS a descriptor. */
static int grant(struct message_header request, const char **words, int fd)
{
    if (request.type == OPEN_NAMELESS)
        return open_nameless(request.id);
    if (request.type == REMOVE_GIVEN && confined.given)
        return unlink(TAKE(confined.given)) ? -errno : 0;
    if (request.type == RUN && words[3])
        return run(words, fd);
    _exit(STATUS_FAILED);
}

static _Noreturn void serve(void)
{
    static char payload[MESSAGE_PAYLOAD_MAX];

    messaging.divert = note_complaint;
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
    confined = *confinement;
    if (confined.keeps)
        make_state_directory();

    int error = start_broker();
    struct grant *grants = word_alloc_zeroed((confined.share_count + KEPT_PLACES) * sizeof *grants);
    size_t count = 0;

    for (; count < confined.share_count; count++)
        grants[count] = confined.shares[count];
    for (size_t i = 0; !confined.is_traceless && kept_place(i); i++)
        grants[count++] = (struct grant){open(kept_place(i), O_PATH | O_DIRECTORY), true};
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

static int reached(long result)
{
    return result < 0 ? complain_errno((int)result, "cordon-commit cannot reach its broker") : 0;
}

static int ask(enum request request, uint64_t id, struct text words, int fd)
{
    struct message_header header = {request, .id = id};

    return reached(words.failed ? -ENOMEM
                                : channel_send(channel, &header, words.data, words.len, fd, 0));
}

/* Returns what `grant` did. */
int broker_finish(void)
{
    struct message_header header;
    int fd;
    long len = channel_receive(channel, &header, complaint, sizeof complaint, &fd, 0);

    if (len > 0)
        complain(0, "%.*s", (int)len, complaint);
    if (len < 0 || header.status || header.type != OPEN_NAMELESS)
        return reached(len) ?: header.status;
    return fd < 0 ? -EMFILE : fd;
}

/* Where the wall allows it is done here, so that work can be kept though the broker has died. */
int broker_open_nameless(size_t choice)
{
    if (confined.keeps && !confined.is_traceless)
        return open_nameless(choice);
    return ask(OPEN_NAMELESS, choice, (struct text){0}, -1) ?: broker_finish();
}

int broker_remove_given(void)
{
    return ask(REMOVE_GIVEN, 0, (struct text){0}, -1) ?: broker_finish();
}

int broker_start(const struct helper_job *job, int input, int output)
{
    AUTO_TEXT struct text words = {0};

    text_printf(&words, "%s%c%s%c", job->what, 0, job->path, 0);
    for (size_t i = 0; i < ARRAY_SIZE(job->args) && job->args[i]; i++)
        text_printf(&words, "%s%c", job->args[i], 0);
    return ask(RUN, 0, words, input) ?: ask(RUN, 0, (struct text){0}, output);
}

int broker_run(const struct helper_job *job, const struct text *input, struct text *output)
{
    AUTO_CLOSE int in = input->failed ? -ENOMEM : memfd_holding(input->data, input->len);
    AUTO_CLOSE int out = in < 0 ? in : memfd_holding(NULL, 0);

    if (out < 0)
        return complain_errno(out, "cannot %s %s", job->what, job->path);
    return broker_start(job, in, out) ?: broker_finish() ?: read_whole(out, SIZE_MAX, output);
}
