/* The character devices that need no terminal. */
#pragma once

#include <sys/types.h>

/* Where /dev has this device, if it is null, zero, full, random or urandom. Otherwise NULL. */
const char *memory_device_path(dev_t rdev);
