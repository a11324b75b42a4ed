/* Controlling terminals, foreground jobs and hang-ups. */
#include <errno.h>
#include <linux/capability.h>
#include <string.h>

#include "base/call.h"
#include "vfs/tty/tty.h"

static void send_signal(pid_t who, int signal)
{
    if (who)
        process_hooks.signal(who, &(siginfo_t){.si_signo = signal, .si_code = SI_KERNEL});
}

#define NARROWER_FOR (300 * MILLISECOND) /* longer than a program waits for a resize to settle */

void tty_signal_foreground(struct tty *tty, int signal)
{
    send_signal(-tty->foreground, signal);
}

void tty_resize(struct tty *tty, struct winsize size)
{
    if (memcmp(&tty->size, &size, sizeof size) != 0)
        tty_signal_foreground(tty, SIGWINCH);
    tty->size = size;
}

void tty_ask_redraw(struct tty *tty)
{
    tty->seems_narrower = tty->size.ws_col > 1;
    tty_signal_foreground(tty, SIGWINCH);
}

static void widen(struct timer *timer)
{
    struct tty *tty = container_of(timer, struct tty, widening);

    tty->seems_narrower = false;
    tty_signal_foreground(tty, SIGWINCH);
    inode_put(&tty->inode);
}

struct winsize tty_tell_size(struct tty *tty)
{
    struct winsize size = tty->size;

    if (tty->seems_narrower && !tty->widening.armed) {
        inode_get(&tty->inode);
        tty->widening.fire = widen;
        timer_arm(&tty->widening, time_now() + NARROWER_FOR);
    }
    size.ws_col -= tty->seems_narrower && size.ws_col;
    return size;
}

static bool controls(const struct tty *tty, const struct job_ids *ids)
{
    return tty && !tty->hung_up && ids->has_terminal && tty->session == ids->sid;
}

bool tty_controls_caller(const struct tty *tty)
{
    return caller && controls(tty, caller->ids);
}

dev_t terminal_describe(const struct job_ids *ids, pid_t *foreground)
{
    const struct tty *tty = tty_of_session(ids->sid);
    *foreground = controls(tty, ids) ? tty->foreground : -1;
    return controls(tty, ids) ? tty->inode.rdev : 0;
}

int tty_check_foreground(struct tty *tty, int signal)
{
    if (!tty_controls_caller(tty) || caller->ids->pgid == tty->foreground)
        return 0;
    if (process_hooks.caller_shuns(signal))
        return signal == SIGTTIN ? -EIO : 0;
    if (process_hooks.group_orphaned(caller->ids->pgid))
        return -EIO;
    send_signal(-caller->ids->pgid, signal);
    return -ERESTART_CALL;
}

/* Accepts NULL. May free the terminal. */
static void give_up_control(struct tty *tty)
{
    if (!tty || !tty->session)
        return;
    tty->session = tty->foreground = 0;
    inode_put(&tty->inode);
}

void tty_take_control(struct tty *tty, struct job_ids *leader)
{
    inode_get(&tty->inode);
    give_up_control(tty_of_session(leader->sid)); /* one that has hung up */
    give_up_control(tty);
    tty->session = leader->sid;
    tty->foreground = leader->pgid;
    leader->has_terminal = true;
}

/* The foreground job hears of it when the leader exits. */
void tty_hang_up(struct tty *tty)
{
    if (tty->hung_up)
        return;
    tty->hung_up = true;
    send_signal(tty->session, SIGHUP);
    send_signal(tty->session, SIGCONT);
    wait_wake(&tty->queue, WAIT_ANY);
}

static void leader_leaves(struct tty *tty, bool resume_job)
{
    pid_t job = tty->foreground;
    give_up_control(tty);
    send_signal(-job, SIGHUP);
    if (resume_job)
        send_signal(-job, SIGCONT);
}

void terminal_session_ended(pid_t sid)
{
    struct tty *tty = tty_of_session(sid);
    if (tty)
        leader_leaves(tty, tty->hung_up);
}

int tty_make_controlling(struct tty *tty, struct file *file, bool steal)
{
    struct job_ids *ids = caller->ids;
    bool leader = ids->pid == ids->sid, admin = cred_capable(caller->cred, CAP_SYS_ADMIN);
    if (leader && tty->session == ids->sid)
        return 0;
    if (!leader || tty_controls_caller(tty_of_session(ids->sid)) ||
        (tty->session && !(steal && admin)) || (!file_readable(file) && !admin))
        return -EPERM;
    tty_take_control(tty, ids);
    return 0;
}

static int detach(struct tty *tty)
{
    if (!tty_controls_caller(tty))
        return -ENOTTY;
    caller->ids->has_terminal = false;
    if (caller->ids->pid == caller->ids->sid)
        leader_leaves(tty, true);
    return 0;
}

static int set_foreground(struct tty *tty, guest_ptr arg)
{
    pid_t job;
    int err = tty_check_foreground(tty, SIGTTOU);
    if (err)
        return err == -EIO ? -ENOTTY : err;
    if (copy_in(&job, arg, sizeof job))
        return -EFAULT;
    if (job < 0)
        return -EINVAL;
    if (!tty_controls_caller(tty))
        return -ENOTTY;
    pid_t session = process_hooks.group_session(job);
    if (session != tty->session)
        return session < 0 ? -ESRCH : -EPERM;
    tty->foreground = job;
    if (tty->driver->foreground_changed)
        tty->driver->foreground_changed(tty);
    return 0;
}

long tty_job_ioctl(struct tty *tty, struct file *file, unsigned request, guest_ptr arg)
{
    bool may_ask = is_master(file) || tty_controls_caller(tty);
    switch (request) {
    case TIOCSCTTY:
        return tty_make_controlling(tty, file, (int)arg.raw == 1);
    case TIOCNOTTY:
        return is_master(file) ? -ENOTTY : detach(tty);
    case TIOCSPGRP:
        return set_foreground(tty, arg);
    case TIOCGPGRP:
        return may_ask ? copy_out(arg, &tty->foreground, sizeof(pid_t)) : -ENOTTY;
    case TIOCGSID:
        return may_ask && tty->session ? copy_out(arg, &tty->session, sizeof(pid_t)) : -ENOTTY;
    default:
        return -ENOTTY;
    }
}
