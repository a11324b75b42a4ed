/* Bulk transfer with a server outside the sandbox: see bench/common/outside.h. */
#include <netdb.h>
#include <string.h>
#include <unistd.h>

#include "bench/cases/cases.h"
#include "bench/common/outside.h"

char *outside_peer;

static char block[OUTSIDE_BLOCK];

static int connect_and_say(const char *word)
{
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM}, *found;
    const char *host = strsep(&outside_peer, ":");

    REQUIRE(getaddrinfo(host, outside_peer, &hints, &found) == 0);
    int fd = socket(found->ai_family, SOCK_STREAM, 0);
    REQUIRE(connect(fd, found->ai_addr, found->ai_addrlen) == 0);
    REQUIRE(write(fd, word, strlen(word)) == (ssize_t)strlen(word));
    freeaddrinfo(found);
    memset(block, 1, sizeof block); /* or every page of it would be the zero page */
    return fd;
}

void case_download(struct stopwatch *watch)
{
    int fd = connect_and_say(OUTSIDE_DOWNLOAD);
    while (stopwatch_running(watch))
        REQUIRE(recv(fd, block, sizeof block, MSG_WAITALL) == sizeof block);
    close(fd);
}

void case_upload(struct stopwatch *watch)
{
    int fd = connect_and_say(OUTSIDE_UPLOAD);
    while (stopwatch_running(watch))
        REQUIRE(write(fd, block, sizeof block) == sizeof block);
    close(fd);
}
