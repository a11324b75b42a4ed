#include "abi/net/fault.h"

const struct fault_words faults[FAULT_COUNT] = {
    [FAULT_UNREADABLE] = {0, "the server name in its TLS or HTTP request cannot be read"},
    [FAULT_NOT_HTTP] = {0, "it is not HTTP, and an HTTP rule covers that port"},
    [FAULT_CROWDED] = {0, "too many HTTP connections are open; the limit is 4096, or about half of "
                          "`ulimit -Hn`"},
    [FAULT_UNKNOWN_ISSUER] = {0, "the host does not trust the server's certificate; SSL_CERT_FILE "
                                 "can name its authority"},
    [FAULT_WRONG_CERTIFICATE] = {0, "the server's certificate is for another name, or out of date"},
    [FAULT_SERVER_TLS] = {0, "the server did not complete a handshake of TLS 1.2 or later"},
    [FAULT_GUEST_TLS] = {0, "the program does not trust /run/cordon/authority.pem, which signs for "
                            "a host that has a secret or an HTTP rule"},

    [FAULT_MALFORMED] = {400, "it is not well-formed HTTP"},
    [FAULT_FRAMING] = {400, "servers could disagree on where it ends"},
    [FAULT_TARGET] = {400, "servers could disagree on its method, host or path"},
    [FAULT_OVERRIDE] = {400, "it has a header that overrides its method, host or path"},
    [FAULT_OTHER_HOST] = {403, "it names another host than its TLS connection does"},
    [FAULT_TUNNEL] = {403, "CONNECT is taken only in plain HTTP/1"},
    [FAULT_LARGE_HEAD] = {431, "its headers are over 64 KiB"},
    [FAULT_LONG_PATH] = {414, "its path is over 8 KiB"},

    [FAULT_RESPONSE] = {502, "the response is not well-formed HTTP, or has over 64 KiB of headers"},
    [FAULT_ENCODED] = {502, "the response is encoded so that a secret could not be taken out"},
    [FAULT_CUT] = {502, "the response has no length, and broke off in what could be a secret"},
};
