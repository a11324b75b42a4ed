/* DNS messages (RFC 1035): reading a query, and writing its answer. Pure functions. */
#pragma once

#include "abi/warden/net.h"

#define DNS_MESSAGE_MAX 1024 /* holds any question, with an answer that is a name */

enum {
    DNS_TYPE_A = 1,
    DNS_TYPE_PTR = 12,
    DNS_TYPE_ANY = 255
};

enum dns_code {
    DNS_NO_REPLY = -1,
    DNS_OK,
    DNS_FORMAT_ERROR,
    DNS_SERVER_FAILURE,
    DNS_NO_SUCH_NAME,
    DNS_NOT_IMPLEMENTED,
};

struct dns_query {
    uint16_t id, flags, type;
    char name[HOST_NAME_BYTES]; /* with dots between the labels, in the case that it came in */
    const uint8_t *question;    /* within the message; NULL if it could not be read */
    size_t question_len;
};

/* One answer, to the query's own name. */
struct dns_record {
    uint16_t type;
    size_t len;
    uint8_t data[HOST_NAME_BYTES];
};

/* Anything but DNS_OK is what to reply. */
enum dns_code dns_parse_query(const void *message, size_t len, struct dns_query *out);

struct dns_record dns_address_record(uint32_t v4);
struct dns_record dns_name_record(const char *name); /* of a normalised name */
/* The IPv4 address that a name under in-addr.arpa stands for. */
bool dns_reverse_name(const char *name, uint32_t *v4);

/* `record` may be NULL. Returns the length of `out`. */
size_t dns_write_reply(const struct dns_query *query, enum dns_code code,
                       const struct dns_record *record, uint8_t out[DNS_MESSAGE_MAX]);
