#include "cmd/oci/record.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <string.h>
#include <sys/pidfd.h>
#include <sys/stat.h>
#include <time.h>

#include "base/host/descriptor.h"
#include "base/host/message.h"
#include "base/host/procfs.h"
#include "base/host/words.h"

#define STATE_FILE       "state.json"
#define SOCKET_FILE      "socket"
#define START_TIME_FIELD 22 /* of /proc/PID/stat */

static const char *const status_names[] = {"creating", "created", "running",
                                           "paused",   "stopped", NULL};

bool is_hosts_root(void)
{
    char map[PROC_TEXT_BYTES];

    return geteuid() == 0 && (!proc_read(map, "/proc/self/uid_map") || strstr(map, " 4294967295"));
}

static const char *path_in(const struct record *record, const char *name)
{
    return word_printf("/proc/self/fd/%d/%s", record->directory, name);
}

/* That is short enough for a socket's address, however long the root and the id are. */
const char *record_socket(const struct record *record)
{
    return path_in(record, SOCKET_FILE);
}

static int check_id(const char *id)
{
    static const char allowed[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_+-.";

    if (!*id || id[strspn(id, allowed)] || word_among(id, ".", "..") || strlen(id) > NAME_MAX)
        return complain(-EINVAL, "'%s' is no container id: use letters, digits and _+-.", id);
    return 0;
}

/* With a pid, this names one process for as long as the host is up. 0 if there is none. */
static json_int_t start_time(pid_t pid)
{
    char text[PROC_TEXT_BYTES];

    proc_read(text, "/proc/%d/stat", pid);
    return proc_stat_field(text, START_TIME_FIELD);
}

static int open_directory(struct record *record, const char *root, const char *id)
{
    int fd = open_formatted(O_RDONLY | O_DIRECTORY, "%s/%s", root, id);

    *record = (struct record){.root = root, .id = id, .directory = fd, .warden = -1};
    if (fd == -ENOENT)
        return complain(-ENOENT, "container %s does not exist", id);
    return fd < 0 ? complain_errno(fd, "cannot open %s/%s", root, id) : 0;
}

static void make_root(const char *root)
{
    for (const char *end = root; *end;) {
        end = strchrnul(end + 1, '/');
        mkdir(word_printf("%.*s", (int)(end - root), root), 0700);
    }
}

int record_create(struct record *record, const char *root, const char *id)
{
    char now[sizeof "2000-01-01T00:00:00Z"];

    if (check_id(id))
        return -EINVAL;
    make_root(root);
    if (mkdir(word_printf("%s/%s", root, id), 0700))
        return errno == EEXIST ? complain(-EEXIST, "container %s already exists", id)
                               : complain_errno(-errno, "cannot make %s/%s", root, id);
    int error = open_directory(record, root, id);
    strftime(now, sizeof now, "%FT%TZ", gmtime(&(time_t){time(NULL)}));
    record->saved = json_pack("{ss s[]}", "created", now, "cgroups");
    return error;
}

bool record_exists(const char *root, const char *id)
{
    return access(word_printf("%s/%s", root, id), F_OK) == 0;
}

pid_t record_pid(const struct record *record)
{
    return (pid_t)json_integer_value(json_object_get(record->saved, "pid"));
}

int record_open(struct record *record, const char *root, const char *id)
{
    int error = check_id(id) ?: open_directory(record, root, id);
    if (error)
        return error;

    /* A `create` that was cut short may have saved nothing. */
    record->saved = json_load_file(path_in(record, STATE_FILE), 0, NULL) ?: json_object();
    pid_t pid = record_pid(record);
    record->warden = pid > 0 ? pidfd_open(pid, 0) : -1;
    if (record->warden >= 0 &&
        start_time(pid) != json_integer_value(json_object_get(record->saved, "startTime"))) {
        close(record->warden);
        record->warden = -1;
    }
    return 0;
}

void record_close(struct record *record)
{
    close(record->directory);
    fd_close_at(&record->warden);
    json_decref(record->saved);
}

static int replace_file(const char *path, const char *text)
{
    const char *temporary = word_printf("%s.%d", path, getpid());
    int fd = open(temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
    bool failed = fd < 0 || dprintf(fd, "%s", text) < 0 || close(fd) || rename(temporary, path);
    int error = failed ? complain_errno(-errno, "cannot write %s", path) : 0;

    if (failed && fd >= 0)
        unlink(temporary);
    return error;
}

int pid_file_write(const char *path, pid_t pid)
{
    return path ? replace_file(path, word_printf("%d", pid)) : 0;
}

int record_set_status(struct record *record, enum container_status status)
{
    json_object_set_new(record->saved, "status", json_string(record_status_name(status)));
    const char *text = json_dumps(record->saved, JSON_COMPACT);

    return text ? replace_file(path_in(record, STATE_FILE), text)
                : complain_errno(-ENOMEM, "cannot save the container's state");
}

int record_set_warden(struct record *record, pid_t pid)
{
    json_object_set_new(record->saved, "pid", json_integer(pid));
    json_object_set_new(record->saved, "startTime", json_integer(start_time(pid)));
    if ((record->warden = pidfd_open(pid, 0)) < 0)
        return complain_errno(-errno, "cannot watch the container's process");
    return record_set_status(record, CONTAINER_CREATED);
}

int record_remove(struct record *record)
{
    AUTO_DIR DIR *listing = opendir(path_in(record, "."));

    for (const struct dirent *entry; listing && (entry = readdir(listing));)
        unlinkat(record->directory, entry->d_name, 0);
    if (rmdir(word_printf("%s/%s", record->root, record->id)) && errno != ENOENT)
        return complain_errno(-errno, "cannot remove %s/%s", record->root, record->id);
    return 0;
}

bool record_await_end(const struct record *record, int ms)
{
    return record->warden < 0 || poll(&(struct pollfd){record->warden, POLLIN, 0}, 1, ms) > 0;
}

enum container_status record_status(const struct record *record)
{
    if (record_await_end(record, 0))
        return CONTAINER_STOPPED;
    return MAX(
        word_index(json_string_value(json_object_get(record->saved, "status")), status_names), 0);
}

const char *record_status_name(enum container_status status)
{
    return status_names[status];
}

json_t *record_state(const struct record *record, enum container_status status)
{
    static const char *const copied[] = {"bundle", "rootfs", "created", "annotations"};
    json_t *state = json_pack("{ss ss si ss}", "ociVersion", OCI_VERSION, "id", record->id, "pid",
                              status == CONTAINER_STOPPED ? 0 : record_pid(record), "status",
                              record_status_name(status));

    for (size_t i = 0; i < ARRAY_SIZE(copied); i++)
        json_object_set(state, copied[i], json_object_get(record->saved, copied[i]));
    return state;
}
