#include "bench/common/outside.h"

#include <netinet/in.h>
#include <string.h>
#include <unistd.h>

#include "bench/common/require.h"

static void *serve(void *argument)
{
    static char block[OUTSIDE_BLOCK];
    const struct outside_server *server = argument;
    char word[sizeof OUTSIDE_DOWNLOAD] = "";

    int client = accept4(server->listener, NULL, NULL, SOCK_CLOEXEC);
    if (client < 0)
        return NULL;
    recv(client, word, sizeof word - 1, MSG_WAITALL);
    memset(block, 1, sizeof block);
    bool sending = strcmp(word, OUTSIDE_DOWNLOAD) == 0;
    while ((sending ? send(client, block, sizeof block, MSG_NOSIGNAL)
                    : recv(client, block, sizeof block, 0)) > 0)
        continue;
    close(client);
    return NULL;
}

void outside_start(struct outside_server *server)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t len = sizeof address;

    server->listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    REQUIRE(bind(server->listener, (struct sockaddr *)&address, len) == 0);
    REQUIRE(listen(server->listener, 1) == 0);
    REQUIRE(getsockname(server->listener, (struct sockaddr *)&address, &len) == 0);
    server->port = ntohs(address.sin_port);
    REQUIRE(pthread_create(&server->thread, NULL, serve, server) == 0);
}

void outside_stop(struct outside_server *server)
{
    shutdown(server->listener, SHUT_RDWR);
    pthread_join(server->thread, NULL);
    close(server->listener);
}
