/* cordon-net's entry. It confines itself before it reads an order. See orders.h. */
#include <unistd.h>

#include "abi/helpers/net.h"
#include "base/loop.h"
#include "helpers/confine/refuse.h"
#include "helpers/net/confine.h"
#include "helpers/net/orders.h"

int main(int argc, char **argv)
{
    bool shared = argc == 2 && strcmp(argv[1], NET_SHARED_ARGUMENT) == 0;

    loop_lock();
    int error = loop_init() ?: orders_start(STDIN_FILENO, shared) ?: confine_to_network(shared);
    if (error)
        refuse("it cannot confine itself: %s", strerror(-error));
    loop_run();
}
