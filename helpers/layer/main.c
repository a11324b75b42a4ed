/* cordon-layer. See layer.h, and helpers/commit/output/layer.h for its use. */
#include <signal.h>

#include "helpers/confine/confine.h"
#include "helpers/layer/layer.h"

int main(int argc, char **argv)
{
    if (argc != 2)
        refuse("cordon-layer is for cordon to run; see --save-changes\n");

    bool unpacks = strcmp(argv[1], "unpack") == 0;
    struct change_set set;
    int error = unpacks ? 0 : change_set_load(&set, STDIN_FILENO);

    if (error)
        refuse("%s", strerror(-error));
    signal(SIGXFSZ, SIG_IGN);
    if ((error = confine_to_descriptors(UINT64_MAX)))
        refuse("cannot confine libarchive: %s", strerror(-error));
    if (unpacks)
        unpack(STDIN_FILENO);
    else
        pack(&set, strcmp(argv[1], "pack-root") == 0);
    if (fflush(stdout) || ferror(stdout))
        refuse("%s", strerror(errno));
    _exit(0);
}
