/*
 * cordon-http's stdin is a SOCK_SEQPACKET socket, whose other end is the warden's until the helper
 * is set up, and cordon-net's from then on. On its stdout it makes the calls of abi/helpers/net.h,
 * but for CALL_OPEN and CALL_HTTP. The messages are those of abi/warden/channel.h.
 */
#pragma once

#include "abi/helpers/net.h"

#define SECRET_BYTES_MIN 8 /* less cannot be told from other text in a response */
#define SECRET_BYTES_MAX 8192

enum http_order {
    /*
     * From the warden, if the run intercepts TLS. It carries a file of fields (base/fields.h):
     * "trusted" for each bundle of PEM, and for each --secret in turn its "value", its
     * "placeholder", and how many bytes of a "prefix" those share. HTTP_AUTHORITY is the reply.
     */
    HTTP_SECRETS,
    HTTP_SETUP, /* from the warden: as ORDER_SETUP */

    HTTP_SERVER, /* carries the socket to a server. HTTP_GUEST follows */
    HTTP_GUEST,  /* struct http_handover, and the socket from the guest. The id is the sentry's */
    HTTP_ANSWER, /* as ORDER_ANSWER */
    HTTP_FINISH, /* as ORDER_FINISH. HTTP_FINISHED is the reply */
};

enum http_notice {
    HTTP_AUTHORITY, /* the certificate that signs for the guest, as PEM */
    HTTP_BROKEN,    /* the server has reset the connection that has this id */
    HTTP_FINISHED,
};

struct http_handover {
    struct attempt attempt;
    size_t sent; /* how many of the guest's first bytes the server has had already */
};
