/* The character devices that need no terminal. */
#pragma once

#include <sys/types.h>

#include "base/compiler.h"

/* Where /dev has this device, if it is null, zero, full, random or urandom. Otherwise NULL. */
const char *memory_device_path(dev_t rdev);

/* Mounts /dev, with its devices and links, /dev/pts and /dev/shm. */
MUST_CHECK int devices_mount(void);
