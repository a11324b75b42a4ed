#include <string.h>
#include <unistd.h>

#include "base/host/signals.h"
#include "warden/terminal/terminal.h"

static struct termios2 original, wanted;
static bool has_wanted, applied, orphaned;

bool terminal_in_foreground(int fd)
{
    pid_t job;
    return ioctl(fd, TIOCGPGRP, &job) || job <= 0 || job == getpgrp();
}

bool terminal_stop_job(int signal)
{
    return !orphaned && !signal_is_ignored(signal) && kill(0, signal) == 0;
}

/*
 * A guest can have the terminal type replies to its queries. No byte of one may be a special key,
 * with its top bit stripped or not: a signal goes to the caller's whole job, and an edited reply
 * could pass for typed text. Nor may one be echoed as it is, or output be changed to upper case,
 * since both reach the terminal after the filter.
 */
static void guard_against_replies(struct termios2 *modes)
{
    for (size_t i = 0; i < ARRAY_SIZE(modes->c_cc); i++) {
        cc_t *key = &modes->c_cc[i];
        bool signals = i == VINTR || i == VQUIT || i == VSUSP;
        bool risky = signals ? *key >= ' ' || strchr("\a\n\r\e", *key)
                             : (*key >= ' ' && *key < 0x7f) || strchr("\a\e", *key);
        if (risky && *key != original.c_cc[i] && i != VMIN && i != VTIME)
            *key = _POSIX_VDISABLE;
    }
    modes->c_iflag &= original.c_iflag | ~(tcflag_t)(ISTRIP | IUCLC);
    modes->c_oflag &= original.c_oflag | ~(tcflag_t)OLCUC;
    if (modes->c_lflag & ECHO)
        modes->c_lflag |= original.c_lflag & ECHOCTL;
}

static void apply(int fd)
{
    if (!has_wanted)
        return;
    if (!terminal_in_foreground(fd)) {
        terminal_stop_job(SIGTTOU);
        return;
    }
    if (!applied && ioctl(fd, TCGETS2, &original))
        return;

    /* The line itself, its speed, framing and discipline, is not the guest's to change. */
    struct termios2 modes = original;
    modes.c_iflag = wanted.c_iflag;
    modes.c_oflag = wanted.c_oflag;
    modes.c_lflag = wanted.c_lflag;
    memcpy(modes.c_cc, wanted.c_cc, sizeof modes.c_cc);
    guard_against_replies(&modes);
    ioctl(fd, TCSETS2, &modes);
    /* A guest that has put the modes back may go on in the background. */
    has_wanted = applied = memcmp(&modes, &original, sizeof modes) != 0;
}

void terminal_modes_set(int fd, const struct termios2 *modes)
{
    wanted = *modes;
    has_wanted = true;
    apply(fd);
}

/* Linux discards a stop in an orphaned group, and then no SIGCONT has come. */
void terminal_modes_resume(int fd)
{
    sigset_t pending;
    sigpending(&pending);
    orphaned = !sigismember(&pending, SIGCONT);
    apply(fd);
}

/*
 * At a stop the shell may have taken the terminal back already, if another process of the job
 * stopped first. It has then set modes of its own.
 */
void terminal_modes_restore(int fd)
{
    if (applied && terminal_in_foreground(fd))
        ioctl(fd, TCSETS2, &original);
    applied = false;
}
