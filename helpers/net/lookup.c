#include "helpers/net/lookup.h"

#include <netdb.h>
#include <pthread.h>
#include <stdlib.h>

#include "base/loop.h"

#define THREADS_MAX 32

/* The loop's lock guards all of this, but the last three, which never change. */
struct lookup {
    struct list link;  /* on `waiting`, until it has a thread */
    lookup_done *done; /* NULL once cancelled */
    lookup_job *job;   /* or NULL */
    void *context;
    char name[HOST_NAME_BYTES];
};

static struct list waiting;
static unsigned threads;

static void resolve(const char *name, struct addresses *found)
{
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM}, *list;

    if (getaddrinfo(name, NULL, &hints, &list) == 0) {
        for (struct addrinfo *item = list; item && found->count < ADDRESSES_MAX;
             item = item->ai_next) {
            union inet_sockaddr address;
            memcpy(&address, item->ai_addr, MIN(item->ai_addrlen, sizeof address));
            found->ips[found->count++] = endpoint_from_sockaddr(&address, item->ai_family).ip;
        }
        freeaddrinfo(list);
    }
}

static void *serve_lookups(void *unused)
{
    loop_lock();
    for (struct lookup *lookup; (lookup = list_first(&waiting, struct lookup, link));
         free(lookup)) {
        struct addresses found = {0};

        list_remove(&lookup->link);
        loop_unlock();
        if (lookup->job)
            lookup->job(lookup->context, lookup->name);
        else
            resolve(lookup->name, &found);
        loop_lock();
        if (lookup->done)
            lookup->done(lookup->context, &found);
    }
    threads--;
    loop_unlock();
    return NULL;
}

struct lookup *lookup_start(const char *name, lookup_done *done, void *context)
{
    return lookup_run(name, NULL, done, context);
}

struct lookup *lookup_run(const char *name, lookup_job *job, lookup_done *done, void *context)
{
    pthread_t thread;

    if (threads < THREADS_MAX && pthread_create(&thread, NULL, serve_lookups, NULL) == 0) {
        pthread_detach(thread);
        threads++;
    }

    struct lookup *lookup = threads ? malloc(sizeof *lookup) : NULL;

    if (lookup) {
        *lookup = (struct lookup){.done = done, .job = job, .context = context};
        strcpy(lookup->name, name);
        list_append(&waiting, &lookup->link);
    }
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
