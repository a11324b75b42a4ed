/* setsockopt and getsockopt, at every level and for every family. */
#include <errno.h>
#include <limits.h>
#include <net/if.h>
#include <netinet/tcp.h>
#include <netinet/udp.h>
#include <sys/time.h>

#include "netstack-shim/core/interfaces.h"
#include "netstack-shim/core/lease.h"
#include "netstack-shim/core/stream.h"
#include "netstack-shim/inet/inet.h"
#include "netstack-shim/inet/multicast.h"
#include "netstack-shim/inet/udp.h"
#include "netstack-shim/netlink/netlink.h"
#include "netstack-shim/netstack.h"
#include "netstack-shim/unix/unix.h"
#include "vfs/core/inode.h"

#define KEY(level, name)  ((uint64_t)(unsigned)(level) << 32 | (unsigned)(name))
#define CONGESTION_BYTES  16
#define SEGMENT_BYTES_MIN 88

static const struct plain_option {
    uint64_t key;
    enum {
        FLAG,
        RANGE,
        RESET,
        CLAMP
    } rule;
    int min, max, initial;
    size_t offset;
} plain_options[] = {
#define OPTION(level, name, rule, min, max, initial)                                               \
    {KEY(level, name), rule, min, max, initial, offsetof(struct socket_options, of_##name)},
#include "netstack-shim/core/options.def"
#undef OPTION
};

static const struct plain_option *find_plain(uint64_t key)
{
    for (size_t i = 0; i < ARRAY_SIZE(plain_options); i++)
        if (plain_options[i].key == key)
            return &plain_options[i];
    return NULL;
}

static int *plain_value(struct socket *socket, const struct plain_option *plain)
{
    return (int *)((char *)&socket->options + plain->offset);
}

static bool has_level(const struct socket *socket, int level)
{
    switch (level) {
    case SOL_SOCKET:
        return true;
    case SOL_IP:
        return socket->domain == AF_INET || socket->domain == AF_INET6;
    case SOL_IPV6:
        return socket->domain == AF_INET6;
    case SOL_NETLINK:
        return socket->domain == AF_NETLINK;
    default:
        return socket->protocol && level == socket->protocol;
    }
}

static int set_plain(struct socket *socket, const struct plain_option *plain, int value)
{
    if (plain->rule == FLAG)
        value = value != 0;
    else if (plain->rule == CLAMP)
        value = MIN(MAX(value, plain->min), plain->max);
    else if (plain->rule == RESET && value == -1)
        value = plain->initial;
    else if (value < plain->min || value > plain->max)
        return -EINVAL;
    *plain_value(socket, plain) = value;
    return 0;
}

/* The plain options that have a quirk, or an effect at once. */
static int set_kept(struct socket *socket, uint64_t key, int value)
{
    const struct plain_option *plain = find_plain(key);

    switch (key) {
    case KEY(SOL_SOCKET, SO_SNDBUF):
    case KEY(SOL_SOCKET, SO_RCVBUF):
        socket->options.send_buffer_chosen |= key == KEY(SOL_SOCKET, SO_SNDBUF);
        set_plain(socket, plain, 2 * (int)MIN((unsigned)value, NET_BUFFER_MAX));
        stream_resize(socket);
        return 0;
    case KEY(SOL_SOCKET, SO_RCVLOWAT):
        wait_wake(&socket->changed, READABLE);
        return set_plain(socket, plain, value < 0 ? INT_MAX : value);
    case KEY(SOL_IP, IP_RECVERR):
    case KEY(SOL_IPV6, IPV6_RECVERR):
        if (!value)
            errors_clear(socket);
        break;
    case KEY(SOL_TCP, TCP_WINDOW_CLAMP):
        if (value)
            break;
        if (socket->state != SOCKET_IDLE)
            return -EINVAL;
        option(socket, TCP_WINDOW_CLAMP) = 0;
        return 0;
    case KEY(SOL_SOCKET, SO_PRIORITY):
        return set_plain(socket, plain, value) ? -EPERM : 0;
    case KEY(SOL_IP, IP_TOS):
    case KEY(SOL_IPV6, IPV6_TCLASS):
        if (key == KEY(SOL_IP, IP_TOS))
            value &= 0xff;
        if (socket->type == SOCK_STREAM && value >= 0)
            value &= ~3; /* TCP keeps the ECN bits for itself */
        break;
    case KEY(SOL_IPV6, IPV6_V6ONLY):
        if (inet_of(socket)->port)
            return -EINVAL;
        break;
    case KEY(SOL_TCP, TCP_MAXSEG):
        if (value && value < SEGMENT_BYTES_MIN)
            return -EINVAL;
        break;
    case KEY(SOL_TCP, TCP_LINGER2):
        value = value ? value : plain->initial;
        break;
    default:
        break;
    }
    return plain ? set_plain(socket, plain, value) : -ENOPROTOOPT;
}

static int set_int(struct socket *socket, uint64_t key, int value)
{
    switch (key) {
    case KEY(SOL_SOCKET, SO_SNDBUFFORCE):
    case KEY(SOL_SOCKET, SO_RCVBUFFORCE):
    case KEY(SOL_SOCKET, SO_MARK):
        return -EPERM;
    case KEY(SOL_IP, IP_TRANSPARENT):
    case KEY(SOL_IPV6, IPV6_TRANSPARENT):
        return value ? -EPERM : 0;
    case KEY(SOL_SOCKET, SO_DEBUG):
        return value ? -EACCES : 0;
    case KEY(SOL_SOCKET, SO_DETACH_FILTER):
        return -ENOENT;
    case KEY(SOL_TCP, TCP_FASTOPEN_CONNECT):
        return -EOPNOTSUPP;
    case KEY(SOL_SOCKET, SO_BINDTOIFINDEX):
        if (value < 0 || (value && !interface_by_index(value)))
            return value < 0 ? -EINVAL : -ENODEV;
        socket->options.device = value;
        return 0;
    case KEY(SOL_NETLINK, NETLINK_ADD_MEMBERSHIP):
        return netlink_set_membership(socket, value, true);
    case KEY(SOL_NETLINK, NETLINK_DROP_MEMBERSHIP):
        return netlink_set_membership(socket, value, false);
    default:
        return set_kept(socket, key, value);
    }
}

static int copy_value_in(void *dst, size_t size, guest_ptr value, int len)
{
    return (size_t)len < size ? -EINVAL : copy_in(dst, value, size);
}

static int set_timeout(nanos *timeout, guest_ptr value, int len)
{
    struct timeval time;
    int error = copy_value_in(&time, sizeof time, value, len);
    if (error)
        return error;
    if (time.tv_usec < 0 || time.tv_usec >= SECOND / MICROSECOND)
        return -EDOM;

    if (time.tv_sec < 0)
        *timeout = 0;
    else if (!timerisset(&time))
        *timeout = NEVER;
    else
        *timeout = timespec_to_nanos((struct timespec){time.tv_sec, time.tv_usec * MICROSECOND});
    return 0;
}

static int set_linger(struct socket *socket, guest_ptr value, int len)
{
    struct linger linger;
    int error = copy_value_in(&linger, sizeof linger, value, len);
    if (error)
        return error;
    socket->options.linger.l_onoff = linger.l_onoff != 0;
    if (linger.l_onoff)
        socket->options.linger.l_linger = linger.l_linger;
    return 0;
}

/* The options whose value is a name. */
static int set_name(struct socket *socket, int level, guest_ptr value, int len)
{
    char name[IFNAMSIZ] = "";
    if (copy_in(name, value, MIN((size_t)len, sizeof name - 1)))
        return -EFAULT;
    if (level == SOL_TCP) {
        if (strcmp(name, "reno") != 0 && strcmp(name, "cubic") != 0)
            return len ? -ENOENT : -EINVAL;
        socket->options.cubic = strcmp(name, "cubic") == 0;
        return 0;
    }

    const struct interface *interface = interface_by_name(name);
    if (name[0] && !interface)
        return -ENODEV;
    socket->options.device = interface ? interface->index : 0;
    return 0;
}

int sockopt_set(struct socket *socket, int level, int name, guest_ptr value, int len)
{
    socket_recall(socket);

    if (len < 0)
        return -EINVAL;
    if (!has_level(socket, level))
        return socket->domain == AF_UNIX ? -EOPNOTSUPP : -ENOPROTOOPT;

    switch (KEY(level, name)) {
    case KEY(SOL_SOCKET, SO_RCVTIMEO):
        return set_timeout(&socket->options.receive_timeout, value, len);
    case KEY(SOL_SOCKET, SO_SNDTIMEO):
        return set_timeout(&socket->options.send_timeout, value, len);
    case KEY(SOL_SOCKET, SO_LINGER):
        return set_linger(socket, value, len);
    case KEY(SOL_SOCKET, SO_BINDTODEVICE):
    case KEY(SOL_TCP, TCP_CONGESTION):
        return set_name(socket, level, value, len);
    case KEY(SOL_IP, IP_OPTIONS):
        return len ? -EINVAL : 0;
    default:
        break;
    }

    int error = multicast_set_option(socket, level, name, value, len);
    if (error != -ENOPROTOOPT)
        return error;

    /* IPv4's options may be given as one byte, or as none. */
    int number = 0;
    size_t size = level == SOL_IP && (size_t)len < sizeof number ? len > 0 : sizeof number;
    error = copy_value_in(&number, size, value, len);
    return error ? error : set_int(socket, KEY(level, name), number);
}

union option_value {
    int number;
    uint64_t cookie;
    struct timeval time;
    struct linger linger;
    struct ucred creds;
    struct tcp_info tcp;
    char name[IFNAMSIZ];
};

/* Until it has a route, a socket knows only the least size that every host takes. */
static int segment_size(const struct socket *socket)
{
    int chosen = option(socket, TCP_MAXSEG);
    return chosen ?: socket->state == SOCKET_CONNECTED ? LOOPBACK_MTU / 2 : (int)TCP_MSS_DEFAULT;
}

static int get_int(struct socket *socket, uint64_t key, int *out)
{
    const struct plain_option *plain = find_plain(key);

    if (key == KEY(SOL_TCP, TCP_MAXSEG))
        *out = segment_size(socket);
    else if (plain)
        *out = *plain_value(socket, plain);
    else if (key == KEY(SOL_SOCKET, SO_TYPE))
        *out = socket->type;
    else if (key == KEY(SOL_SOCKET, SO_DOMAIN))
        *out = socket->domain;
    else if (key == KEY(SOL_SOCKET, SO_PROTOCOL))
        *out = socket->protocol;
    else if (key == KEY(SOL_SOCKET, SO_ERROR))
        *out = -socket_take_error(socket);
    else if (key == KEY(SOL_SOCKET, SO_ACCEPTCONN))
        *out = socket->state == SOCKET_LISTENING;
    else if (key == KEY(SOL_SOCKET, SO_BINDTOIFINDEX))
        *out = socket->options.device;
    else if (key == KEY(SOL_IP, IP_MULTICAST_IF))
        *out = (int)htonl(socket->options.multicast_source);
    else if (key == KEY(SOL_SOCKET, SO_SNDLOWAT))
        *out = 1;
    else if (key == KEY(SOL_SOCKET, SO_INCOMING_NAPI_ID))
        *out = 0;
    else if (key != KEY(SOL_IP, IP_MTU) && key != KEY(SOL_IPV6, IPV6_MTU))
        return -ENOPROTOOPT;
    else if (socket->state != SOCKET_CONNECTED)
        return -ENOTCONN;
    else
        *out = socket->domain == AF_INET ? LOOPBACK_MTU - 1 : LOOPBACK_MTU;
    return sizeof *out;
}

static int get_timeout(nanos timeout, struct timeval *out)
{
    struct timespec time = nanos_to_timespec(timeout == NEVER ? 0 : timeout);
    *out = (struct timeval){time.tv_sec, time.tv_nsec / MICROSECOND};
    return sizeof *out;
}

/* Returns the value's size. */
static int get_value(struct socket *socket, uint64_t key, union option_value *out)
{
    switch (key) {
    case KEY(SOL_SOCKET, SO_RCVTIMEO):
        return get_timeout(socket->options.receive_timeout, &out->time);
    case KEY(SOL_SOCKET, SO_SNDTIMEO):
        return get_timeout(socket->options.send_timeout, &out->time);
    case KEY(SOL_SOCKET, SO_LINGER):
        out->linger = socket->options.linger;
        return sizeof out->linger;
    case KEY(SOL_SOCKET, SO_PEERCRED):
        out->creds = unix_peer_creds(socket);
        return sizeof out->creds;
    case KEY(SOL_SOCKET, SO_BINDTODEVICE):
        if (!socket->options.device)
            return 0;
        strcpy(out->name, interface_by_index(socket->options.device)->name);
        return (int)strlen(out->name) + 1;
    case KEY(SOL_SOCKET, SO_COOKIE):
        out->cookie = file_inode(&socket->file)->ino;
        return sizeof out->cookie;
    case KEY(SOL_SOCKET, SO_GET_FILTER):
    case KEY(SOL_IP, IP_OPTIONS):
        return 0;
    case KEY(SOL_TCP, TCP_CONGESTION):
        strcpy(out->name, socket->options.cubic ? "cubic" : "reno");
        return CONGESTION_BYTES;
    case KEY(SOL_TCP, TCP_INFO):
        out->tcp.tcpi_state = inet_tcp_state(socket);
        out->tcp.tcpi_snd_mss = out->tcp.tcpi_rcv_mss = segment_size(socket);
        out->tcp.tcpi_pmtu = LOOPBACK_MTU - 1;
        out->tcp.tcpi_unacked = socket->backlog_count;
        out->tcp.tcpi_sacked = socket->backlog_max;
        return sizeof out->tcp;
    default:
        return get_int(socket, key, &out->number);
    }
}

int sockopt_get(struct socket *socket, int level, int name, guest_ptr value, int len)
{
    if (!has_level(socket, level))
        return socket->domain == AF_INET || socket->domain == AF_UNIX ? -EOPNOTSUPP : -ENOPROTOOPT;
    if (len < 0)
        return -EINVAL;

    union option_value out;
    memset(&out, 0, sizeof out);
    int size = get_value(socket, KEY(level, name), &out);
    if (size < 0)
        return size;
    if (level == SOL_IP && len > 0 && len < size && out.number == (uint8_t)out.number)
        size = 1;
    size = MIN(size, len);
    return copy_out(value, &out, size) ? -EFAULT : size;
}
