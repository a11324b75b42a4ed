#include "cmd/oci/namespaces.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <net/if.h>
#include <sched.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/host/descriptor.h"
#include "base/host/message.h"
#include "base/host/procfs.h"

/* Kubernetes and podman join every container of a pod to its IPC namespace, unasked. */
static bool is_in_pod(json_t *config)
{
    json_t *annotations = json_object_get(config, "annotations");

    return json_object_get(annotations, "io.kubernetes.cri.sandbox-id") ||
           json_object_get(annotations, "io.kubernetes.cri-o.SandboxID");
}

static int read_one(json_t *config, const char *type, const char *path, struct namespaces *out)
{
    if (word_among(type, "network")) {
        out->own_network = true;
        out->network_path = path;
    } else if (word_among(type, "uts")) {
        out->uts_path = path;
    } else if (!word_among(type, "pid", "mount", "ipc", "cgroup")) {
        return complain(-ENOTSUP, "cannot honour a namespace of type '%s'", type);
    } else if (path && word_among(type, "ipc") && is_in_pod(config)) {
        notice("IPC objects and /dev/shm are not shared with the pod's other containers");
    } else if (path) {
        return complain(-ENOTSUP,
                        "cannot honour joining the %s namespace %s: a sandbox has its own", type,
                        path);
    }
    return 0;
}

static int read_settings(json_t *asked, struct namespaces *out)
{
    const char *name;
    json_t *value;
    void *next;

    out->network_settings = json_object();
    json_object_foreach_safe(asked, next, name, value) {
        if (strncmp(name, "net.", 4) != 0 || strchr(name, '/') || !json_is_string(value))
            continue;
        if (!out->own_network)
            return complain(-EINVAL, "the sysctl %s would change the host's network", name);
        json_object_set(out->network_settings, name, value);
        json_object_del(asked, name);
    }
    return 0;
}

int namespaces_read(json_t *config, struct namespaces *out)
{
    static const char *const private[] = {"pid", "mount", "ipc", NULL};
    json_t *linux_part = json_object_get(config, "linux");
    bool listed[ARRAY_SIZE(private)] = {false};

    config_for_each(namespace, linux_part, "namespaces") {
        const char *type = config_text(namespace, "type") ?: "";
        int index = word_index(type, private);
        int error = read_one(config, type, config_text(namespace, "path"), out);
        if (error)
            return error;
        if (index >= 0)
            listed[index] = true;
    }
    for (size_t i = 0; private[i]; i++)
        if (!listed[i])
            return complain(-ENOTSUP, "cannot honour sharing the host's %s namespace", private[i]);

    out->hostname = config_text(config, "hostname");
    if (out->hostname && strlen(out->hostname) > HOST_NAME_MAX)
        return complain(-EINVAL, "the hostname is longer than %d bytes", HOST_NAME_MAX);
    return read_settings(json_object_get(linux_part, "sysctl"), out);
}

static int join(const char *path, int type)
{
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);

    return fd < 0 || setns(fd, type) ? complain_errno(-errno, "cannot join the namespace %s", path)
                                     : 0;
}

static int make_network(void)
{
    struct ifreq loopback = {.ifr_name = "lo", .ifr_flags = IFF_UP};
    AUTO_CLOSE int fd = unshare(CLONE_NEWNET) ? -1 : socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    int error = fd < 0 || ioctl(fd, SIOCSIFFLAGS, &loopback) ? -errno : 0;

    return error ? complain_errno(error, "cannot make a network namespace") : 0;
}

static int apply_settings(json_t *settings)
{
    const char *name;
    json_t *value;

    json_object_foreach(settings, name, value) {
        char *path = word_printf("/proc/sys/%s", name);
        for (char *dot = path; (dot = strchr(dot, '.'));)
            *dot = '/';
        int error = proc_write(path, json_string_value(value));
        if (error)
            return complain_errno(error, "cannot set the sysctl %s", name);
    }
    return 0;
}

/* A pod's other containers find its name in the first one's UTS namespace, so that must be real. */
static int settle_hostname(struct namespaces *namespaces)
{
    static char name[HOST_NAME_MAX + 1];

    if (namespaces->uts_path && join(namespaces->uts_path, CLONE_NEWUTS))
        return -EINVAL;
    if (!namespaces->hostname) {
        namespaces->hostname = name;
        return gethostname(name, sizeof name) ? complain_errno(-errno, "gethostname") : 0;
    }
    if (unshare(CLONE_NEWUTS) == 0 &&
        sethostname(namespaces->hostname, strlen(namespaces->hostname)))
        return complain_errno(-errno, "cannot set the hostname");
    return 0;
}

int namespaces_enter(struct namespaces *namespaces)
{
    int error = 0;

    if (namespaces->network_path)
        error = join(namespaces->network_path, CLONE_NEWNET);
    else if (namespaces->own_network)
        error = make_network();
    return error ?: apply_settings(namespaces->network_settings) ?: settle_hostname(namespaces);
}
