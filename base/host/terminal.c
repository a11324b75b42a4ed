#include "base/host/terminal.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/ioctl.h>

#include "base/host/descriptor.h"

bool same_terminal(int a, int b)
{
    unsigned first, second;

    return !ioctl(a, TIOCGDEV, &first) && !ioctl(b, TIOCGDEV, &second) && first == second;
}

/* Some devices, such as a master's, open as another terminal each time. */
static int keep_if_same(int own, int fd)
{
    if (own >= 0 && same_terminal(own, fd))
        return own;
    fd_close_at(&own);
    return -ENXIO;
}

/* /dev/tty opens even for a user who does not own the device. */
int reopen_terminal(int fd, int mode)
{
    unsigned number;
    bool is_master = ioctl(fd, TIOCGPTN, &number) == 0;
    int own =
        is_master ? -ENXIO : keep_if_same(open("/dev/tty", mode | O_NONBLOCK | O_CLOEXEC), fd);

    return own >= 0 ? own : keep_if_same(reopen_nonblocking(fd, mode), fd);
}

/* Only a locale that names another encoding is believed: many sessions have none at all. */
bool keys_suspend(const char *keys, size_t len)
{
    /* Plain; in xterm's protocol; and in kitty's, without Num Lock and with it. */
    static const char *const spellings[] = {"\x1a", "\e[27;5;122~", "\e[122;5u", "\e[122;133u"};

    for (size_t i = 0; i < ARRAY_SIZE(spellings); i++)
        if (memmem(keys, len, spellings[i], strlen(spellings[i])))
            return true;
    return false;
}

bool locale_is_eight_bit(void)
{
    static const char *const variables[] = {"LC_ALL", "LC_CTYPE", "LANG"};

    for (size_t i = 0; i < ARRAY_SIZE(variables); i++) {
        const char *locale = getenv(variables[i]);

        if (locale && *locale)
            return strchr(locale, '.') && !strcasestr(locale, ".utf");
    }
    return false;
}
