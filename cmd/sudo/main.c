#include <err.h>
#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "cmd/sudo/account.h"

int main(int argc, char **argv)
{
    if (geteuid() != 0)
        errx(1, "cannot become root: this process has the \"no new privileges\" flag");
    return (strcmp(program_invocation_short_name, "su") == 0 ? su_main : sudo_main)(argc, argv);
}
