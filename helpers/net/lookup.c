#include "helpers/net/lookup.h"

#include <errno.h>
#include <fcntl.h>
#include <netdb.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "base/list.h"
#include "base/loop.h"

#define THREADS_MAX 32

/* While its thread runs, that thread alone touches `name` and `found`, and nothing else. */
struct lookup {
    struct list link;  /* on `waiting`, until it has a thread */
    lookup_done *done; /* NULL once cancelled */
    void *context;
    char name[HOST_NAME_BYTES];
    struct addresses found;
};

static struct list waiting;
static unsigned threads;
/* A pipe, down which each thread sends its look-up when it has finished. */
static struct watch finished;
static int finished_writer;

static void hand_back(struct lookup *lookup)
{
    if (TEMP_FAILURE_RETRY(write(finished_writer, &lookup, sizeof lookup)) != sizeof lookup)
        abort(); /* the pipe has room for many times THREADS_MAX */
}

static void *resolve(void *argument)
{
    struct lookup *lookup = argument;
    struct addresses *found = &lookup->found;
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM}, *list;

    if (getaddrinfo(lookup->name, NULL, &hints, &list) == 0) {
        for (struct addrinfo *item = list; item && found->count < ADDRESSES_MAX;
             item = item->ai_next) {
            union inet_sockaddr address;
            memcpy(&address, item->ai_addr, MIN(item->ai_addrlen, sizeof address));
            found->ips[found->count++] = endpoint_from_sockaddr(&address, item->ai_family).ip;
        }
        freeaddrinfo(list);
    }
    hand_back(lookup);
    return NULL;
}

static void start_threads(void)
{
    pthread_t thread;

    for (; threads < THREADS_MAX && !list_empty(&waiting); threads++) {
        struct lookup *lookup = list_first(&waiting, struct lookup, link);
        list_remove(&lookup->link);
        if (pthread_create(&thread, NULL, resolve, lookup) == 0)
            pthread_detach(thread);
        else
            hand_back(lookup);
    }
}

static void on_finished(struct watch *watch, unsigned events)
{
    struct lookup *lookup;

    while (read(watch->fd, &lookup, sizeof lookup) == sizeof lookup) {
        threads--;
        if (lookup->done)
            lookup->done(lookup->context, &lookup->found);
        free(lookup);
    }
    start_threads();
}

static bool open_pipe(void)
{
    int ends[2];

    if (!finished.ready) {
        if (pipe2(ends, O_CLOEXEC | O_NONBLOCK) < 0)
            return false;
        finished = (struct watch){.fd = ends[0], .ready = on_finished};
        finished_writer = ends[1];
    }
    return watch_set(&finished, EPOLLIN) == 0;
}

struct lookup *lookup_start(const char *name, lookup_done *done, void *context)
{
    struct lookup *lookup = open_pipe() ? calloc(1, sizeof *lookup) : NULL;
    if (!lookup)
        return NULL;

    lookup->done = done;
    lookup->context = context;
    strcpy(lookup->name, name);
    list_append(&waiting, &lookup->link);
    start_threads();
    return lookup;
}

void lookup_cancel(struct lookup *lookup)
{
    lookup->done = NULL;
    if (list_linked(&lookup->link)) {
        list_remove(&lookup->link);
        free(lookup);
    }
}
