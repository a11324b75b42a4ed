/* `linux.namespaces`, `linux.sysctl` and `hostname`. Only the network's is a host namespace. */
#pragma once

#include "cmd/oci/config.h"

struct namespaces {
    bool own_network;         /* rather than the caller's */
    const char *network_path; /* or NULL for a new one */
    const char *uts_path, *hostname;
    json_t *network_settings; /* by sysctl's names */
};

/* These say why they fail. */
MUST_CHECK int namespaces_read(json_t *config, struct namespaces *namespaces);
/* Puts the caller in the container's network, and settles `hostname`. */
MUST_CHECK int namespaces_enter(struct namespaces *namespaces);
