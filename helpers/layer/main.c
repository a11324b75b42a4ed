/* cordon-layer. See layer.h, and helpers/commit/output/layer.h for its use. */
#include <errno.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "helpers/confine/confine.h"
#include "helpers/layer/layer.h"

/* The importer's reader of archives asks this of its program. */
void parser_progress(uint64_t done, uint64_t total)
{
}

static void confine(void)
{
    int error = confine_to_descriptors(UINT64_MAX);

    if (error)
        refuse("cannot confine libarchive: %s", strerror(-error));
}

int main(int argc, char **argv)
{
    struct change_set set;

    if (argc != 2)
        refuse("cordon-layer is for cordon to run; see --save-changes\n");
    signal(SIGXFSZ, SIG_IGN);
    if (strcmp(argv[1], "unpack") == 0) {
        confine();
        unpack(STDIN_FILENO);
    } else {
        int error = change_set_load(&set, STDIN_FILENO);

        if (error)
            refuse("%s", strerror(-error));
        confine();
        pack(&set, strcmp(argv[1], "pack-root") == 0);
    }
    if (fflush(stdout) || ferror(stdout))
        refuse("%s", strerror(errno));
    _exit(0);
}
