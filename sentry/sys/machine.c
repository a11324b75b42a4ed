/* The machine's names, size, file systems and randomness. */
#include "sentry/task/machine.h"

#include <limits.h>
#include <linux/capability.h>
#include <string.h>
#include <sys/personality.h>
#include <sys/random.h>
#include <sys/syscall.h>
#include <sys/sysinfo.h>
#include <sys/utsname.h>

#include "base/account.h"
#include "sentry/sys/syscall.h"

#define PERSONALITY_QUERY 0xffffffff
#define NAME_BYTES        65

/* Longer requests come back short, as Linux's once did, so that one call cannot hog the sentry. */
#define RANDOM_BYTES_MAX (32 * MIB - 1)

long sys_uname(struct task *t, const union arg *a)
{
    struct utsname names = {
        .sysname = KERNEL_TYPE,
        .release = KERNEL_RELEASE,
        .version = KERNEL_VERSION,
        .machine = MACHINE_TYPE,
    };
    memcpy(names.nodename, settings.hostname, NAME_BYTES);
    memcpy(names.domainname, domain_name, NAME_BYTES);
    if ((t->process->personality & PER_MASK) == PER_LINUX32)
        strncpy(names.machine, "i686", NAME_BYTES);
    if (t->process->personality & UNAME26)
        strncpy(names.release, "2.6.61-cordon", NAME_BYTES);
    return copy_out(a[0].ptr, &names, sizeof names);
}

long sys_sethostname(struct task *t, const union arg *a)
{
    char copy[NAME_BYTES] = {0};
    if (!cred_capable(t->caller.cred, CAP_SYS_ADMIN))
        return -EPERM;
    if (a[1].u >= NAME_BYTES)
        return -EINVAL;
    if (copy_in(copy, a[0].ptr, a[1].u))
        return -EFAULT;
    memcpy(t->nr == SYS_sethostname ? settings.hostname : domain_name, copy, NAME_BYTES);
    return 0;
}

long sys_personality(struct task *t, const union arg *a)
{
    unsigned previous = t->process->personality;
    if (a[0].u != PERSONALITY_QUERY)
        t->process->personality = a[0].u;
    return previous;
}

long sys_sysinfo(struct task *t, const union arg *a)
{
    /* glibc's qsort asks, just for the total. */
    struct memory_use memory = machine_memory(SECOND);
    struct sysinfo info;
    memset(&info, 0, sizeof info);
    info.uptime = (machine_uptime() + SECOND - 1) / SECOND;
    machine_load(info.loads);
    info.totalram = memory.total;
    info.freeram = memory.free;
    info.sharedram = memory.files;
    info.procs = MIN(account_used(ACCOUNT_THREADS), UINT16_MAX);
    info.mem_unit = 1;
    return copy_out(a[0].ptr, &info, sizeof info);
}

long sys_sysfs(struct task *t, const union arg *a)
{
    enum {
        INDEX_OF_NAME = 1,
        NAME_OF_INDEX,
        COUNT
    };
    if (a[0].i == COUNT)
        return FILESYSTEM_TYPE_COUNT;
    if (a[0].i == NAME_OF_INDEX && a[1].u < FILESYSTEM_TYPE_COUNT)
        return copy_out(a[2].ptr, filesystem_types[a[1].u], strlen(filesystem_types[a[1].u]) + 1);
    if (a[0].i != INDEX_OF_NAME)
        return -EINVAL;

    char name[PATH_MAX];
    long len = copy_string_in(name, a[1].ptr, sizeof name);
    for (int index = 0; len >= 0 && index < FILESYSTEM_TYPE_COUNT; index++) {
        if (strcmp(name, filesystem_types[index]) == 0)
            return index;
    }
    return len < 0 ? len : -EINVAL;
}

long sys_getrandom(struct task *t, const union arg *a)
{
    unsigned flags = a[2].u, exclusive = GRND_RANDOM | GRND_INSECURE;
    if ((flags & ~(GRND_NONBLOCK | exclusive)) || (flags & exclusive) == exclusive)
        return -EINVAL;

    struct io to = io_guest(a[0].ptr, MIN(a[1].ul, RANDOM_BYTES_MAX));
    return io_put_random(&to);
}
