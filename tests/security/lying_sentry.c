/*
 * A sentry that tells a client whatever a test likes. A reply that describes a symbolic link to
 * "lie:SCRIPT" is replaced by the script: pieces, separated by ';'. Each begins with its step, as
 * M, L or I, and has '|' for NUL. F is more bytes than any reply may hold.
 */
#include <string.h>

#include "abi/warden/live.h"

#define MARK "target=lie:"

void __real_warden_tell(enum request_type type, uint64_t id, const void *payload, size_t len);
void __wrap_warden_tell(enum request_type type, uint64_t id, const void *payload, size_t len);

static void tell_piece(uint64_t id, const char *script, size_t len)
{
    static struct live_piece piece;

    piece.step = *script == 'L' ? LIVE_LAST : *script == 'I' ? LIVE_INTERIM : LIVE_MORE;
    if (*script == 'F') {
        memset(piece.bytes, 'x', sizeof piece.bytes);
        for (size_t sent = 0; sent <= LIVE_REPLY_MAX; sent += sizeof piece.bytes)
            __real_warden_tell(REQUEST_LIVE, id, &piece, sizeof piece);
        return;
    }
    for (size_t i = 1; i < len; i++)
        piece.bytes[i - 1] = (char)(script[i] == '|' ? '\0' : script[i]);
    __real_warden_tell(REQUEST_LIVE, id, &piece, len);
}

void __wrap_warden_tell(enum request_type type, uint64_t id, const void *payload, size_t len)
{
    const char *script = type == REQUEST_LIVE ? memmem(payload, len, MARK, strlen(MARK)) : NULL;

    if (!script) {
        __real_warden_tell(type, id, payload, len);
        return;
    }
    for (script += strlen(MARK); *script; script += strspn(script, ";")) {
        size_t piece_len = strcspn(script, ";");
        tell_piece(id, script, piece_len);
        script += piece_len;
    }
}
