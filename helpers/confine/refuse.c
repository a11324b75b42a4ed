#include "helpers/confine/refuse.h"

#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

void refuse(const char *format, ...)
{
    va_list args;

    va_start(args, format);
    (void)vfprintf(stderr, format, args);
    va_end(args);
    _exit(1);
}
