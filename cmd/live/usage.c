#include "cmd/live/usage.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/host/message.h"
#include "base/host/status.h"

void usage_check(char **words, size_t least, size_t most, const char *synopsis, const char *help)
{
    size_t count = 0;

    for (; words[count]; count++) {
        if (strcmp(words[count], "--help") == 0 || strcmp(words[count], "-h") == 0)
            exit(printf("usage: cordon %s\n\n%s\n", synopsis, help) < 0);
        if (words[count][0] == '-')
            exit(complain(STATUS_FAILED, "unknown option %s; usage: cordon %s", words[count],
                          synopsis));
    }
    if (count < least || count > most)
        exit(complain(STATUS_FAILED, "usage: cordon %s", synopsis));
}
