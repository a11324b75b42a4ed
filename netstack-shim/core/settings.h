/* Fixed settings, as /proc/sys/net shows them. */
#pragma once

#define NET_SOMAXCONN      4096
#define NET_BUFFER_DEFAULT 212992
#define NET_BUFFER_MAX     4194304
#define NET_OPTMEM_MAX     131072
#define NET_UNIX_DGRAM_MAX 512
#define NET_PORT_FIRST     32768
#define NET_PORT_LAST      60999
