/* epoll. A watch holds no reference to its file, and ends when the file's last one goes. */
#pragma once

#include <sys/epoll.h>

#include "vfs/core/file.h"

/* NULL without memory. */
MUST_CHECK struct file *epoll_new(void);
bool is_epoll(const struct file *file);
/* The file of the `nth` watch that was added as `fd`; borrowed, or NULL. */
struct file *epoll_target(struct file *file, int fd, unsigned nth);

/* As epoll_ctl, with all its checks. `target` is the file at `fd`. */
MUST_CHECK int epoll_control(struct file *file, int op, struct file *target, int fd,
                             struct epoll_event event);

/* Writes as many events as fit. Returns their number, which may be 0, or -EFAULT. */
MUST_CHECK long epoll_collect(struct file *file, struct io *to);
