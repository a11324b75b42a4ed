#include "cmd/oci/process.h"

#include <errno.h>
#include <linux/capability.h>
#include <string.h>

#include "base/host/message.h"

#define ID_MAX (UINT32_MAX - 1)

// clang-format off
/* Both are in the kernel's order. */
const char *const capability_names[] = {
    "CAP_CHOWN", "CAP_DAC_OVERRIDE", "CAP_DAC_READ_SEARCH", "CAP_FOWNER", "CAP_FSETID", "CAP_KILL",
    "CAP_SETGID", "CAP_SETUID", "CAP_SETPCAP", "CAP_LINUX_IMMUTABLE", "CAP_NET_BIND_SERVICE",
    "CAP_NET_BROADCAST", "CAP_NET_ADMIN", "CAP_NET_RAW", "CAP_IPC_LOCK", "CAP_IPC_OWNER",
    "CAP_SYS_MODULE", "CAP_SYS_RAWIO", "CAP_SYS_CHROOT", "CAP_SYS_PTRACE", "CAP_SYS_PACCT",
    "CAP_SYS_ADMIN", "CAP_SYS_BOOT", "CAP_SYS_NICE", "CAP_SYS_RESOURCE", "CAP_SYS_TIME",
    "CAP_SYS_TTY_CONFIG", "CAP_MKNOD", "CAP_LEASE", "CAP_AUDIT_WRITE", "CAP_AUDIT_CONTROL",
    "CAP_SETFCAP", "CAP_MAC_OVERRIDE", "CAP_MAC_ADMIN", "CAP_SYSLOG", "CAP_WAKE_ALARM",
    "CAP_BLOCK_SUSPEND", "CAP_AUDIT_READ", "CAP_PERFMON", "CAP_BPF", "CAP_CHECKPOINT_RESTORE", NULL,
};
static const char *const rlimit_names[] = {
    "RLIMIT_CPU", "RLIMIT_FSIZE", "RLIMIT_DATA", "RLIMIT_STACK", "RLIMIT_CORE", "RLIMIT_RSS",
    "RLIMIT_NPROC", "RLIMIT_NOFILE", "RLIMIT_MEMLOCK", "RLIMIT_AS", "RLIMIT_LOCKS",
    "RLIMIT_SIGPENDING", "RLIMIT_MSGQUEUE", "RLIMIT_NICE", "RLIMIT_RTPRIO", "RLIMIT_RTTIME", NULL,
};
// clang-format on

static int read_user(json_t *user, struct process_spec *spec, struct text *attributes)
{
    uint64_t uid = config_unsigned(user, "uid", 0), gid = config_unsigned(user, "gid", 0);
    bool valid = uid <= ID_MAX && gid <= ID_MAX;

    spec->uid = uid;
    spec->gid = gid;
    fields_add_number(attributes, "umask", config_number(user, "umask", 022));
    config_for_each(group, user, "additionalGids") {
        valid &= json_is_integer(group) && (uint64_t)json_integer_value(group) <= ID_MAX;
        fields_add_number(attributes, "group", json_integer_value(group));
        json_integer_set(group, 0);
    }
    return valid ? 0 : complain(-EINVAL, "process.user has an id that is out of range");
}

static int read_capabilities(json_t *capabilities, struct text *attributes)
{
    static const char *const sets[] = {"bounding", "permitted", "effective", "inheritable",
                                       "ambient"};

    for (size_t set = 0; set < ARRAY_SIZE(sets); set++) {
        struct words names = config_words(capabilities, sets[set]);
        int64_t mask = 0;

        for (size_t i = 0; i < names.count; i++) {
            int number = word_index(names.items[i], capability_names);
            if (number < 0)
                return complain(-EINVAL, "there is no capability %s", names.items[i]);
            mask |= (int64_t)1 << number;
        }
        /* There are no raw sockets, so no program should be led to count on one. */
        fields_add_number(attributes, sets[set], mask & ~((int64_t)1 << CAP_NET_RAW));
    }
    return 0;
}

static int read_rlimits(json_t *process, struct text *attributes)
{
    unsigned seen = 0;

    config_for_each(limit, process, "rlimits") {
        const char *name = config_text(limit, "type") ?: "";
        int resource = word_index(name, rlimit_names);
        uint64_t soft = config_unsigned(limit, "soft", 0), hard = config_unsigned(limit, "hard", 0);

        if (resource < 0 || (seen & 1U << resource) || soft > hard)
            return complain(-EINVAL, "the rlimit '%s' is unknown, repeated or above its hard limit",
                            name);
        seen |= 1U << resource;
        fields_add_number(attributes, "rlimit", resource);
        fields_add_number(attributes, "soft", (int64_t)soft);
        fields_add_number(attributes, "hard", (int64_t)hard);
    }
    return 0;
}

int process_spec_read(json_t *process, struct process_spec *spec, struct text *attributes)
{
    json_t *size = json_object_get(process, "consoleSize");
    const char *profile = json_string_value(json_object_get(process, "apparmorProfile"));

    *spec = (struct process_spec){
        .args = config_words(process, "args"),
        .env = config_words(process, "env"),
        .cwd = config_text(process, "cwd"),
        .oom_score_adj = (int)config_number(process, "oomScoreAdj", 0),
        .terminal = config_flag(process, "terminal"),
        .rows = config_number(size, "height", 0),
        .columns = config_number(size, "width", 0),
    };
    if (!spec->args.count || !spec->cwd || spec->cwd[0] != '/')
        return complain(-EINVAL, "a process needs args, and an absolute cwd");
    for (size_t i = 0; i < spec->env.count; i++)
        if (!strchr(spec->env.items[i], '='))
            return complain(-EINVAL, "process.env: '%s' is not NAME=VALUE", spec->env.items[i]);

    /* These keep a process from the host's /proc, /sys and mounts, which a guest never sees. */
    if (word_among(profile, "unconfined", "docker-default", "cri-containerd.apparmor.d") ||
        (profile && strstr(profile, "containers-default-") == profile))
        config_accept(process, "apparmorProfile");

    fields_add_number(attributes, "no_new_privs", config_flag(process, "noNewPrivileges"));
    fields_add_number(attributes, "oom_score_adj", spec->oom_score_adj);
    return read_user(json_object_get(process, "user"), spec, attributes)
               ?: read_capabilities(json_object_get(process, "capabilities"), attributes)
               ?: read_rlimits(process, attributes);
}
