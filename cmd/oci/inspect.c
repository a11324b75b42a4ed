/* The commands that only print: state, ps, list and features. */
#include <errno.h>

#include "arch/cpu.h"
#include "base/host/message.h"
#include "base/host/procfs.h"
#include "cmd/commands.h"
#include "cmd/oci/commands.h"
#include "cmd/oci/hooks.h"
#include "cmd/oci/mounts.h"
#include "cmd/oci/process.h"
#include "cmd/oci/seccomp.h"

static int print(json_t *value)
{
    bool failed = json_dumpf(value, stdout, JSON_INDENT(2)) || puts("") < 0 || fflush(stdout);
    return failed ? complain(OCI_FAILED, "cannot write to stdout") : 0;
}

static int check_format(const char *format)
{
    if (!format || word_among(format, "table", "json"))
        return 0;
    return complain(OCI_FAILED, "--format is table or json, not '%s'", format);
}

int oci_state(struct record *record, const struct invocation *given)
{
    return print(record_state(record, record_status(record)));
}

static void add_children(json_t *pids, pid_t pid)
{
    AUTO_DIR DIR *threads = proc_open_directory(pid, "task");
    AUTO_TEXT struct text found = {0};

    for (int tid; (tid = proc_next_number(threads)) >= 0;)
        proc_children(pid, tid, &found); /* it may have exited */
    for (size_t i = 0; i < found.len / sizeof pid; i++)
        json_array_append_new(pids, json_integer(((const pid_t *)(void *)found.data)[i]));
}

/* An engine wants the host's pids, and a person the sandbox's own. */
int oci_ps(struct record *record, const struct invocation *given)
{
    if (check_format(given->format))
        return OCI_FAILED;
    if (!word_among(given->format, "json"))
        return oci_expect(record, CONTAINER_RUNNING)
                   ?: command_ps((char *[]){(char *)record_socket(record), NULL});

    json_t *pids = json_array();
    if (record_status(record) != CONTAINER_STOPPED)
        json_array_append_new(pids, json_integer(record_pid(record)));
    for (size_t i = 0; i < json_array_size(pids); i++)
        add_children(pids, (pid_t)json_integer_value(json_array_get(pids, i)));
    return print(pids);
}

int oci_list(const struct invocation *given)
{
    AUTO_DIR DIR *listing = opendir(given->root);
    bool as_json = word_among(given->format, "json");
    json_t *states = json_array();
    struct record record;

    if (!listing && errno != ENOENT)
        return complain_errno(-errno, "cannot list %s", given->root), OCI_FAILED;
    if (check_format(given->format))
        return OCI_FAILED;
    if (!as_json && !given->quiet)
        printf("%-24s %-8s %s\n", "ID", "PID", "STATUS");
    for (const struct dirent *entry; listing && (entry = readdir(listing));) {
        if (word_among(entry->d_name, ".", "..") ||
            record_open(&record, given->root, entry->d_name))
            continue;
        enum container_status status = record_status(&record);
        if (as_json)
            json_array_append_new(states, record_state(&record, status));
        else if (given->quiet)
            puts(record.id);
        else
            printf("%-24s %-8d %s\n", record.id, record_pid(&record), record_status_name(status));
        record_close(&record);
    }
    return as_json ? print(states) : 0;
}

static json_t *list_of(const char *const *names)
{
    json_t *list = json_array();

    while (*names)
        json_array_append_new(list, json_string(*names++));
    return list;
}

int oci_features(const struct invocation *given)
{
    json_t *seccomp = json_pack("{sb s[ss] so s[s]}", "enabled", true, "actions", "SCMP_ACT_ALLOW",
                                "SCMP_ACT_ERRNO", "operators", list_of(seccomp_operator_names),
                                "archs", MACHINE_OCI);
    json_t *linux_part =
        json_pack("{s[ssssss] so s{sb sb sb sb} so s{sb} s{sb}}", "namespaces", "cgroup", "ipc",
                  "mount", "network", "pid", "uts", "capabilities", list_of(capability_names),
                  "cgroup", "v1", true, "v2", true, "systemd", true, "systemdUser", true, "seccomp",
                  seccomp, "apparmor", "enabled", false, "selinux", "enabled", false);

    return print(json_pack("{ss ss so so so}", "ociVersionMin", "1.0.0", "ociVersionMax",
                           OCI_VERSION, "hooks", list_of(hook_stages), "mountOptions",
                           mounts_known_options(), "linux", linux_part));
}
