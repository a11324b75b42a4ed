/* The files of /proc/net. Nothing counts packets, so the counters read zero. */
#include <netinet/tcp.h>

#include "netstack-shim/core/interfaces.h"
#include "netstack-shim/inet/inet.h"
#include "netstack-shim/netstack.h"
#include "netstack-shim/unix/unix.h"
#include "vfs/core/inode.h"

#define UNIX_FLAG_LISTENING 0x10000
enum {
    UNIX_UNCONNECTED = 1,
    UNIX_CONNECTED = 3
};

static void show_endpoint(struct text *out, struct endpoint endpoint, int domain)
{
    for (int word = domain == AF_INET ? 3 : 0; word < 4; word++)
        text_printf(out, "%08X", endpoint.ip.s6_addr32[word]);
    text_printf(out, ":%04X ", endpoint.port);
}

static void show_inet(struct text *out, int domain, int protocol)
{
    int width = domain == AF_INET ? 15 : 37;
    unsigned slot = 0;

    text_printf(
        out, "  sl  %-*s %-*s st tx_queue rx_queue tr tm->when retrnsmt   uid  timeout inode\n",
        width, "local_address", width - 2, domain == AF_INET ? "rem_address" : "remote_address");
    list_for_each(socket, &all_sockets, struct socket, link) {
        if (socket->domain != domain || socket->protocol != protocol || !inet_of(socket)->port ||
            (protocol == IPPROTO_TCP && inet_tcp_state(socket) == TCP_CLOSE))
            continue;
        const struct inode *inode = file_inode(&socket->file);
        text_printf(out, "%4u: ", slot++);
        show_endpoint(out, inet_of(socket)->local, domain);
        show_endpoint(out, inet_of(socket)->remote, domain);
        text_printf(out, "%02X 00000000:%08zX 00:00000000 00000000 %5u        0 %lu %u %016d\n",
                    inet_tcp_state(socket),
                    ring_used(&socket->bytes) + socket->packet_cost + socket->backlog_count,
                    inode->uid, inode->ino, socket->file.refs, 0);
    }
}

static void show_unix_name(struct text *out, const struct address *name)
{
    const char *path = (const char *)&name->storage + sizeof name->family;
    size_t len = *path ? strlen(path) : name->len - sizeof name->family;

    text_append(out, " ", 1);
    for (size_t i = 0; i < len; i++)
        text_append(out, path[i] ? &path[i] : "@", 1);
}

static void show_unix(struct text *out)
{
    text_printf(out, "Num       RefCount Protocol Flags    Type St Inode Path\n");
    list_for_each(socket, &all_sockets, struct socket, link) {
        if (socket->domain != AF_UNIX)
            continue;
        text_printf(out, "%016d: %08X 00000000 %08X %04X %02X %5lu", 0, socket->file.refs + 1,
                    socket->state == SOCKET_LISTENING ? UNIX_FLAG_LISTENING : 0, socket->type,
                    socket->state == SOCKET_CONNECTED ? UNIX_CONNECTED : UNIX_UNCONNECTED,
                    file_inode(&socket->file)->ino);
        if (unix_of(socket)->name.len)
            show_unix_name(out, &unix_of(socket)->name);
        text_append(out, "\n", 1);
    }
}

static void show_dev(struct text *out)
{
    text_printf(out,
                "Inter-|   Receive                                                |  Transmit\n"
                " face |bytes    packets errs drop fifo frame compressed multicast"
                "|bytes    packets errs drop fifo colls carrier compressed\n");
    interfaces_for_each(interface)
        text_printf(out,
                    "%6s:       0       0    0    0    0     0          0         0"
                    "        0       0    0    0    0     0       0          0\n",
                    interface->name);
}

static void show_route(struct text *out)
{
    text_printf(out, "Iface\tDestination\tGateway \tFlags\tRefCnt\tUse\tMetric\tMask\t\tMTU\tWindow"
                     "\tIRTT\n");
    interfaces_for_each(interface)
        if (!interface->loopback)
            text_printf(out,
                        "%s\t00000000\t%08X\t0003\t0\t0\t0\t00000000\t0\t0\t0\n"
                        "%s\t%08X\t00000000\t0001\t0\t0\t0\t%08X\t0\t0\t0\n",
                        interface->name, htonl(surroundings.gateway), interface->name,
                        htonl(interface->v4 & interface_netmask(interface)),
                        htonl(interface_netmask(interface)));
}

static void show_sockstat(struct text *out)
{
    unsigned all = 0, tcp = 0, udp = 0;

    list_for_each(socket, &all_sockets, struct socket, link) {
        bool in_use = socket->domain == AF_INET && inet_of(socket)->port;
        all++;
        tcp += in_use && socket->protocol == IPPROTO_TCP;
        udp += in_use && socket->protocol == IPPROTO_UDP;
    }
    text_printf(out, "sockets: used %u\nTCP: inuse %u orphan 0 tw 0 alloc %u mem 0\n", all, tcp,
                tcp);
    text_printf(out, "UDP: inuse %u mem 0\nRAW: inuse 0\nFRAG: inuse 0 memory 0\n", udp);
}

/* Each is the sockets of one kind, or has a function, or never changes. */
static const struct {
    const char *name;
    int domain, protocol;
    void (*show)(struct text *out);
    const char *text;
} files[] = {
    {"arp",
     .text = "IP address       HW type     Flags       HW address            Mask     Device"},
    {"dev", .show = show_dev},
    {"if_inet6", .text = "00000000000000000000000000000001 01 80 10 80       lo"},
    {"packet", .text = "sk               RefCnt Type Proto  Iface R Rmem   User   Inode"},
    {"raw", .domain = AF_INET, IPPROTO_RAW},
    {"raw6", .domain = AF_INET6, IPPROTO_RAW},
    {"route", .show = show_route},
    {"sockstat", .show = show_sockstat},
    {"tcp", .domain = AF_INET, IPPROTO_TCP},
    {"tcp6", .domain = AF_INET6, IPPROTO_TCP},
    {"udp", .domain = AF_INET, IPPROTO_UDP},
    {"udp6", .domain = AF_INET6, IPPROTO_UDP},
    {"unix", .show = show_unix},
};

const char *netstack_file_name(int number)
{
    return (size_t)number < ARRAY_SIZE(files) ? files[number].name : NULL;
}

void netstack_file_show(int number, struct text *out)
{
    if (files[number].domain)
        show_inet(out, files[number].domain, files[number].protocol);
    else if (files[number].show)
        files[number].show(out);
    else
        text_printf(out, "%s\n", files[number].text);
}
