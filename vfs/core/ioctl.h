/* The ioctls that any file answers before its own kind is asked. */
#pragma once

#include "vfs/core/file.h"

MUST_CHECK long file_ioctl(struct file *file, unsigned request, guest_ptr arg);

/* The `ioctl` of a file system's regular files and directories. */
long stored_file_ioctl(struct file *file, unsigned request, guest_ptr arg);
