/* /proc/sys. As in a container, every setting is read-only. */
#include "base/random.h"
#include "netstack-shim/netstack.h"
#include "sentry/ipc/mqueue.h"
#include "sentry/ipc/sysv.h"
#include "sentry/proc/entry.h"
#include "sentry/task/capability.h"
#include "sentry/task/machine.h"
#include "vfs/core/file_lease.h"

#define UUID_BYTES 16

DEFINE_SHOW(show_hostname, "%s", settings.hostname)
DEFINE_SHOW(show_domain_name, "%s", domain_name)
DEFINE_SHOW(show_threads_max, "%lu", machine_threads_max())
DEFINE_SHOW(show_shm_max, "%lu", SHM_BYTES_MAX)
DEFINE_SHOW(show_sem_limits, "%d\t%d\t%d\t%d", SEM_PER_SET_MAX, SEM_TOTAL_MAX, SEM_OPERATIONS_MAX,
            SEM_SETS_MAX)
DEFINE_SHOW(show_port_range, "%d\t%d", NET_PORT_FIRST, NET_PORT_LAST)
DEFINE_SHOW(show_tcp_buffers, "4096\t%d\t%d", NET_BUFFER_DEFAULT, NET_BUFFER_MAX)

/* Marks random bytes as a version 4 UUID, and prints them. */
static void append_uuid(uint8_t bytes[UUID_BYTES], struct text *out)
{
    bytes[6] = (bytes[6] & 0x0f) | 0x40;
    bytes[8] = (bytes[8] & 0x3f) | 0x80;
    for (int i = 0; i < UUID_BYTES; i++)
        text_printf(out, "%s%02x", i == 4 || i == 6 || i == 8 || i == 10 ? "-" : "", bytes[i]);
    text_printf(out, "\n");
}

static void show_uuid(struct text *out)
{
    uint8_t bytes[UUID_BYTES];
    random_fill(bytes, sizeof bytes);
    append_uuid(bytes, out);
}

static void show_boot_id(struct text *out)
{
    static uint8_t bytes[UUID_BYTES];
    if (!bytes[6])
        random_fill(bytes, sizeof bytes);
    append_uuid(bytes, out);
}

static const struct proc_entry random_settings[] = {
    PROC_GLOBAL("boot_id", show_boot_id),
    PROC_GLOBAL("uuid", show_uuid),
    PROC_NUMBER("entropy_avail", 256),
    PROC_NUMBER("poolsize", 256),
    {0},
};

static const struct proc_entry kernel_settings[] = {
    PROC_TEXT("ostype", KERNEL_TYPE "\n"),
    PROC_TEXT("osrelease", KERNEL_RELEASE "\n"),
    PROC_TEXT("version", KERNEL_VERSION "\n"),
    PROC_TEXT("arch", MACHINE_TYPE "\n"),
    PROC_TEXT("core_pattern", "core\n"),
    PROC_FILE("hostname", show_hostname),
    PROC_FILE("domainname", show_domain_name),
    PROC_FILE("threads-max", show_threads_max),
    PROC_NUMBER("pid_max", PID_MAX),
    PROC_NUMBER("ngroups_max", 65536),
    PROC_NUMBER("cap_last_cap", CAPABILITY_LAST),
    PROC_NUMBER("overflowuid", 65534),
    PROC_NUMBER("overflowgid", 65534),
    PROC_NUMBER("randomize_va_space", 2),
    PROC_NUMBER("sched_rr_timeslice_ms", 100),
    PROC_NUMBER("tainted", 0),
    PROC_FILE("shmmax", show_shm_max),
    PROC_FILE("shmall", show_shm_max),
    PROC_NUMBER("shmmni", SHM_SEGMENTS_MAX),
    PROC_FILE("sem", show_sem_limits),
    PROC_NUMBER("msgmax", MSG_BYTES_MAX),
    PROC_NUMBER("msgmnb", MSG_QUEUE_BYTES),
    PROC_NUMBER("msgmni", MSG_QUEUES_MAX),
    PROC_DIR("random", random_settings),
    {0},
};

static const struct proc_entry memory_settings[] = {
    PROC_NUMBER("overcommit_memory", 0), PROC_NUMBER("overcommit_ratio", 50),
    PROC_NUMBER("max_map_count", 65530), PROC_NUMBER("mmap_min_addr", 65536),
    PROC_NUMBER("min_free_kbytes", 0),   PROC_NUMBER("nr_hugepages", 0),
    PROC_NUMBER("swappiness", 0),        {0},
};

static const struct proc_entry mqueue_settings[] = {
    PROC_NUMBER("queues_max", MQUEUE_QUEUES_MAX),     PROC_NUMBER("msg_max", MQUEUE_MESSAGES_MAX),
    PROC_NUMBER("msg_default", MQUEUE_MESSAGES_MAX),  PROC_NUMBER("msgsize_max", MQUEUE_BYTES_MAX),
    PROC_NUMBER("msgsize_default", MQUEUE_BYTES_MAX), {0},
};

static const struct proc_entry file_settings[] = {
    PROC_NUMBER("nr_open", DESCRIPTORS_MAX),
    PROC_NUMBER("file-max", 9223372036854775807),
    PROC_NUMBER("pipe-max-size", 1048576),
    PROC_NUMBER("aio-max-nr", 65536),
    PROC_TREE("inotify", PROC_NUMBER("max_queued_events", 16384),
              PROC_NUMBER("max_user_instances", 1024), PROC_NUMBER("max_user_watches", 2147483647)),
    PROC_NUMBER("suid_dumpable", 0),
    PROC_NUMBER("dir-notify-enable", 1),
    PROC_NUMBER("leases-enable", 1),
    PROC_NUMBER("lease-break-time", LEASE_BREAK_SECONDS),
    PROC_NUMBER("pipe-user-pages-soft", 0),
    PROC_NUMBER("pipe-user-pages-hard", 0),
    PROC_NUMBER("protected_hardlinks", 0),
    PROC_NUMBER("protected_symlinks", 0),
    PROC_NUMBER("protected_fifos", 0),
    PROC_NUMBER("protected_regular", 0),
    PROC_DIR("mqueue", mqueue_settings),
    {0},
};

static const struct proc_entry socket_settings[] = {
    PROC_NUMBER("somaxconn", NET_SOMAXCONN),
    PROC_NUMBER("rmem_default", NET_BUFFER_DEFAULT),
    PROC_NUMBER("wmem_default", NET_BUFFER_DEFAULT),
    PROC_NUMBER("rmem_max", NET_BUFFER_MAX),
    PROC_NUMBER("wmem_max", NET_BUFFER_MAX),
    PROC_NUMBER("optmem_max", NET_OPTMEM_MAX),
    {0},
};

static const struct proc_entry ipv4_settings[] = {
    PROC_FILE("ip_local_port_range", show_port_range),
    PROC_FILE("tcp_rmem", show_tcp_buffers),
    PROC_FILE("tcp_wmem", show_tcp_buffers),
    PROC_NUMBER("ip_forward", 0),
    PROC_NUMBER("ip_default_ttl", 64),
    PROC_NUMBER("ip_unprivileged_port_start", 1024),
    PROC_TEXT("ping_group_range", "1\t0\n"),
    PROC_NUMBER("tcp_fastopen", 0),
    PROC_NUMBER("tcp_fin_timeout", 60),
    PROC_NUMBER("tcp_keepalive_time", 7200),
    PROC_NUMBER("tcp_keepalive_intvl", 75),
    PROC_NUMBER("tcp_keepalive_probes", 9),
    PROC_NUMBER("tcp_sack", 1),
    {0},
};

static const struct proc_entry ipv6_interface_settings[] = {
    PROC_NUMBER("disable_ipv6", 0),
    PROC_NUMBER("forwarding", 0),
    {0},
};

static const struct proc_entry net_settings[] = {
    PROC_DIR("core", socket_settings),
    PROC_DIR("ipv4", ipv4_settings),
    PROC_TREE("ipv6", PROC_NUMBER("bindv6only", 0),
              PROC_TREE("conf", PROC_DIR("all", ipv6_interface_settings),
                        PROC_DIR("default", ipv6_interface_settings),
                        PROC_DIR("lo", ipv6_interface_settings))),
    PROC_TREE("unix", PROC_NUMBER("max_dgram_qlen", NET_UNIX_DGRAM_MAX)),
    {0},
};

const struct proc_entry proc_settings[] = {
    PROC_DIR("kernel", kernel_settings),
    PROC_DIR("vm", memory_settings),
    PROC_DIR("fs", file_settings),
    PROC_DIR("net", net_settings),
    {0},
};
