/*
 * cordon-http with an intruder in it, who makes one call to the warden when the guest connects.
 * The path of the run's one --deny rule says which.
 */
#include <string.h>

#include "abi/net/fault.h"
#include "helpers/confine/refuse.h"
#include "helpers/net/check.h"
#include "helpers/net/warden.h"

#define REQUEST .kind = ATTEMPT_HTTP, .name = "a.test"

static const struct {
    const char *name;
    enum net_call call;
    struct net_report report;
} forgeries[] = {
    {"/honest", CALL_RECORD, {.attempt = {REQUEST, .method = "GET", .path = "/"}}},
    {"/method", CALL_RECORD, {.attempt = {REQUEST, .method = "\033[2J", .path = "/"}}},
    {"/path", CALL_REFUSE, {.attempt = {REQUEST, .method = "GET", .path = "/\ncordon: \033[2J"}}},
    {"/fault", CALL_REFUSE, {{REQUEST}, .verdict = {VERDICT_FAULT, FAULT_COUNT}}},
    {"/rule", CALL_REFUSE, {{REQUEST}, .verdict = {VERDICT_DENIED, 1}}},
    {"/question", CALL_ASK, {.attempt = {REQUEST}}},
    {"/channel", CALL_HTTP, {.attempt = {REQUEST}}},
    {"/unknown", CALL_HTTP + 1, {.attempt = {REQUEST}}},
};

static int forge(const char *name)
{
    struct net_report endless = {.attempt = {REQUEST, .method = "GET"}};

    for (size_t i = 0; i < ARRAY_SIZE(forgeries); i++)
        if (strcmp(forgeries[i].name, name) == 0)
            return warden_call(forgeries[i].call, &forgeries[i].report, sizeof endless);
    if (strcmp(name, "/file") == 0) /* which cordon-net may have */
        return warden_call(CALL_OPEN, "/etc/hosts", sizeof "/etc/hosts");
    if (strcmp(name, "/short") == 0)
        return warden_call(CALL_RECORD, &endless, sizeof endless - 1);
    memset(endless.attempt.path, '/', sizeof endless.attempt.path);
    return strcmp(name, "/endless") == 0 ? warden_call(CALL_RECORD, &endless, sizeof endless) : 0;
}

/* The linker sends the helper's own call here. */
void __wrap_session_start(void);

void __wrap_session_start(void)
{
    forge(rules.deny[0].path);
    refuse("the warden answered");
}
