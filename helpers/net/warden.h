/* The helper's end of abi/helpers/net.h. If the warden has gone, each of these exits. */
#pragma once

#include "abi/helpers/net.h"

/* To the order being served. `fd` is -1, or is passed on and closed. */
void warden_reply(int status, const void *payload, size_t len, int fd);
/* For the sentry, about connection `id`. `fd` is as above. */
void warden_event(uint64_t id, int status, const struct net_event *event, int fd);

/* Waits. Returns the reply's descriptor if it has one, and else its status. Any thread may call. */
int warden_call(enum net_call call, const void *payload, size_t len);
