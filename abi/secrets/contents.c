#include "abi/secrets/contents.h"

#include "abi/secrets/git_tokens.h"
#include "abi/secrets/span.h"

/* A longer text is judged by its head, unless it starts as a bundle of certificates does. */
#define TEXT_MAX   (64 * KIB)
#define BUNDLE_MAX (4 * MIB)
#define GIT_MAX    (64 * MIB)

/* No key is shorter, and no placeholder in a template or a manual has this much base64. */
#define KEY_LETTERS_MIN 40
/* What may come between a key's first line and its letters: "Proc-Type:", "Comment:" and such. */
#define KEY_HEADERS_MAX 512

#define VALUE_LETTERS_MIN 6   /* more than "false" has */
#define VALUE_REACH       128 /* how much is looked at after a setting's name */

#define ARMOUR "-----BEGIN "

#define DER_SEQUENCE 0x30
#define DER_INTEGER  0x02

static bool starts_with(struct span bytes, const char *text)
{
    return span_len(bytes) >= strlen(text) && memcmp(bytes.start, text, strlen(text)) == 0;
}

/* Moves on to what follows `text`, if that is there. */
static bool skip_past(struct span *bytes, const char *text)
{
    const char *found = memmem(bytes->start, span_len(*bytes), text, strlen(text));

    if (found)
        bytes->start = found + strlen(text);
    return found;
}

static bool contains(struct span bytes, const char *text)
{
    return skip_past(&bytes, text);
}

static bool is_binary(struct span bytes)
{
    return memchr(bytes.start, '\0', MIN(span_len(bytes), SECRET_HEAD_BYTES));
}

/* Without a byte order mark, blank lines, or comments such as age-keygen writes. */
static struct span past_preamble(struct span text)
{
    text.start += starts_with(text, "\xef\xbb\xbf") ? 3 : 0;
    while (span_len(text)) {
        if (isspace((uint8_t)*text.start))
            text.start++;
        else if ((*text.start != '#' && *text.start != ';') || !skip_past(&text, "\n"))
            break;
    }
    return text;
}

/* Are there enough letters of base64 in a row, near the start and before the armour ends? */
static bool has_key_letters(struct span text)
{
    size_t run = 0;

    text.end = text.start + MIN(span_len(text), KEY_HEADERS_MAX);
    for (; span_len(text) && run < KEY_LETTERS_MIN && !starts_with(text, "-END "); text.start++)
        run =
            isalnum((uint8_t)*text.start) || *text.start == '+' || *text.start == '/' ? run + 1 : 0;
    return run == KEY_LETTERS_MIN;
}

/* What comes before a key in each format, split at a dash. JSON has its keys in PEM. */
static const struct key_mark {
    const char *before, *after;
} key_marks[] = {
    {"PRIVATE KEY", "-----"},           {"PRIVATE KEY BLOCK", "-----"},
    {"ENCRYPTED PRIVATE KEY ", "----"}, {"OpenVPN Static key V1", "-----"},
    {"PuTTY", "-User-Key-File-"},       {"AGE", "-SECRET-KEY-1"},
    {"client", "-key-data:"},
};

/* Is the mark that starts at `mark` part of an armour's last line? */
static bool ends_armour(struct span text, const char *mark)
{
    size_t reach = MIN((size_t)(mark - text.start), strlen("-END SSH2 ENCRYPTED "));
    const char *dash = memrchr(mark - reach, '-', reach);

    return dash && contains((struct span){dash, mark}, "END ");
}

static bool marks_key(struct span text, const char *dash, const struct key_mark *mark)
{
    size_t len = strlen(mark->before);

    return (size_t)(dash - text.start) >= len && memcmp(dash - len, mark->before, len) == 0 &&
           starts_with((struct span){dash, text.end}, mark->after) &&
           has_key_letters((struct span){dash + strlen(mark->after), text.end}) &&
           !ends_armour(text, dash - len);
}

/* Every small text that is opened comes here, so it is passed over once, from dash to dash. */
static bool quotes_key(struct span text)
{
    for (const char *dash = text.start; (dash = memchr(dash, '-', text.end - dash)); dash++) {
        if (dash == text.start || dash[-1] == '-' || dash + 1 == text.end)
            continue;
        for (size_t i = 0; i < ARRAY_SIZE(key_marks); i++)
            if (dash[1] == key_marks[i].after[1] && marks_key(text, dash, &key_marks[i]))
                return true;
    }
    return false;
}

static bool begins_as_key(struct span text)
{
    struct span line = past_preamble(text);

    if (starts_with(line, "PuTTY-User-Key-File-") || starts_with(line, "AGE-SECRET-KEY-1"))
        return true;
    line.end = memchr(line.start, '\n', span_len(line)) ?: line.end;
    return (starts_with(line, ARMOUR) || starts_with(line, "---- BEGIN ")) &&
           (contains(line, "PRIVATE KEY") || contains(line, "Static key"));
}

static bool is_service_account(struct span text)
{
    return starts_with(past_preamble(text), "{") && contains(text, "\"service_account\"") &&
           skip_past(&text, "\"private_key\"") && contains(text, "PRIVATE KEY-----");
}

/* git's credential store has a URL on each line, and any name that `--file` gives it. */
static bool is_credential_store(struct span text)
{
    text = past_preamble(text);
    if ((!starts_with(text, "https://") && !starts_with(text, "http://")) ||
        !skip_past(&text, "://"))
        return false;
    text.end = memchr(text.start, '\n', span_len(text)) ?: text.end;
    text.end = memchr(text.start, '/', span_len(text)) ?: text.end;
    return !contains(text, " ") && skip_past(&text, ":") && contains(text, "@");
}

/* As PowerShell saves what is redirected to a file. */
static bool is_key_in_utf16(struct span text)
{
    char narrow[SECRET_HEAD_BYTES / 2];
    size_t len = 0;

    if (!starts_with(text, "\xff\xfe"))
        return false;
    for (; len < sizeof narrow && 2 * len + 2 < span_len(text); len++)
        narrow[len] = text.start[2 * len + 2];
    text = (struct span){narrow, narrow + len};
    return begins_as_key(text) || is_service_account(text);
}

/* What is in the DER sequence that is the whole file; or NULL. It has at least four bytes. */
static const uint8_t *der_contents(struct span head, uint64_t size)
{
    const uint8_t *der = (const uint8_t *)head.start;

    if (span_len(head) < 8 || der[0] != DER_SEQUENCE || der[1] > 0x82)
        return NULL;

    size_t header = der[1] < 0x80 ? 2 : 2 + der[1] - 0x80;
    size_t len = header == 4 ? der[2] << 8 | der[3] : der[header - 1];

    return header + len == size ? der + header : NULL;
}

/* PKCS #1, PKCS #8 and SEC 1 start with a version of 0 or 1; gpg exports a secret-key packet. */
static bool is_binary_key(struct span head, uint64_t size)
{
    const uint8_t *der = der_contents(head, size), *packet = (const uint8_t *)head.start;

    if (der)
        return der[0] == DER_INTEGER && der[1] == 1 && der[2] <= 1 && size >= KEY_LETTERS_MIN;
    if (span_len(head) < KEY_LETTERS_MIN || (packet[0] != 0x94 && packet[0] != 0x95))
        return false;
    packet += packet[0] == 0x94 ? 2 : 3;

    /* Version 4, a time, and then RSA, DSA, ECDSA or EdDSA. */
    return packet[0] == 4 &&
           (packet[5] == 1 || packet[5] == 17 || packet[5] == 19 || packet[5] == 22);
}

/* The packet that gpg exports a public key in, in its old forms and its new one. */
static bool is_binary_public_key(struct span bytes)
{
    return is_binary(bytes) &&
           (starts_with(bytes, "\x98") || starts_with(bytes, "\x99") || starts_with(bytes, "\xc6"));
}

/* Of a file that is named as keys are. */
static bool is_public(struct span bytes, uint64_t size)
{
    const uint8_t *der = der_contents(bytes, size);

    if (starts_with(bytes, "PK\3\4")) /* a Keynote presentation */
        return true;
    if (span_len(bytes) < size || contains(bytes, "PRIVATE KEY") || contains(bytes, "Static key"))
        return false;
    if (der) /* an encrypted key starts with a sequence too, but a short one */
        return der[0] == DER_SEQUENCE && der[1] >= 0x80;
    return !size || contains(bytes, ARMOUR) || contains(bytes, "DNSKEY") ||
           starts_with(bytes, "ssh-") || starts_with(bytes, "ecdsa-sha2-") ||
           is_binary_public_key(bytes);
}

/* What follows a setting's name: `= "VALUE"`, `: VALUE` or `>VALUE<`, long enough to be no flag. */
static bool is_literal_value(struct span rest)
{
    const char *at = rest.start, *value;
    bool assigns = false;

    rest.end = rest.start + MIN(span_len(rest), VALUE_REACH);
    for (; at < rest.end && *at && strchr(" \t\"'=:>", *at); at++)
        assigns |= strchr("=:>", *at) != NULL;
    for (value = at; at < rest.end && isgraph((uint8_t)*at) && !strchr("\"'<$%{(`", *at);)
        at++;
    return assigns && at - value >= VALUE_LETTERS_MIN && !strchr("/~", *value);
}

/* conda's channels have it in their path. */
static bool has_channel_token(struct span text)
{
    while (skip_past(&text, "://")) {
        struct span url = {text.start, text.start + MIN(span_len(text), VALUE_REACH)};

        url.end = memchr(url.start, '\n', span_len(url)) ?: url.end;
        if (skip_past(&url, "/t/") && span_len(url) && isalnum((uint8_t)*url.start))
            return true;
    }
    return false;
}

bool contents_set_secret(const char *text, size_t len)
{
    static const char *const endings[] = {"password", "passwd",  "passphrase", "secret",    "token",
                                          "apikey",   "api_key", "access_key", "secret_key"};

    for (const char *at = text, *end = text + len; at < end; at++) {
        for (size_t i = 0; i < ARRAY_SIZE(endings); i++) {
            size_t name_len = (*at | ' ') == endings[i][0] ? strlen(endings[i]) : 0;

            if (name_len && name_len < (size_t)(end - at) &&
                strncasecmp(at, endings[i], name_len) == 0 &&
                is_literal_value((struct span){at + name_len, end}))
                return true;
        }
    }
    return has_url_with_login(text, len);
}

/* One that is spelled out, unlike `_authToken=${NPM_TOKEN}`. */
static bool has_password(struct span text)
{
    static const char *const keys[] = {"_authToken", "_auth", "password", "ClearTextPassword"};

    for (size_t i = 0; i < ARRAY_SIZE(keys); i++) {
        for (struct span rest = text; skip_past(&rest, keys[i]);) {
            const char *value = rest.start;

            while (value < rest.end && *value && strchr(" \t=:\"'", *value))
                value++;
            if (value > rest.start && value < rest.end && !strchr("$%\r\n", *value))
                return true;
        }
    }
    return contents_set_secret(text.start, span_len(text)) || has_channel_token(text);
}

/* Git's configuration may include a file of any name. */
static bool is_git_config(struct span text)
{
    static const char *const marks[] = {"[remote \"",    "[url \"",    "[http \"",   "[credential",
                                        "[submodule \"", "[sendemail", "[github]\n", "[github]\r"};

    if (!starts_with(past_preamble(text), "["))
        return false;
    for (size_t i = 0; i < ARRAY_SIZE(marks); i++)
        if (contains(text, marks[i]))
            return true;
    return has_header_setting(text.start, span_len(text));
}

/* Data, under the name of a program. */
static bool is_misnamed(struct span head)
{
    head = past_preamble(head);
    return starts_with(head, "{") || starts_with(head, ARMOUR);
}

size_t contents_wanted(enum secrecy by_name, const char *head, size_t len, uint64_t size)
{
    struct span bytes = {head, head + len};
    uint64_t most = TEXT_MAX;

    if (by_name == SECRECY_GIT_CONFIG || by_name == SECRECY_GIT_LOG)
        most = GIT_MAX;
    else if (by_name == SECRECY_SUSPECT ||
             (size > TEXT_MAX && !is_binary(bytes) && contains(bytes, ARMOUR)))
        most = BUNDLE_MAX;
    else if (is_binary(bytes) || (by_name == SECRECY_SOURCE && !is_misnamed(bytes)))
        most = 0;
    return size <= most ? MAX(size, len) : len;
}

enum finding contents_judge(enum secrecy by_name, const char *bytes, size_t len, uint64_t size)
{
    struct span text = {bytes, bytes + len};

    if (by_name == SECRECY_GIT_CONFIG || by_name == SECRECY_GIT_LOG)
        return len < size                   ? FOUND_SECRET
               : by_name == SECRECY_GIT_LOG ? FOUND_GIT_LOG
                                            : FOUND_GIT_CONFIG;
    if (by_name == SECRECY_SUSPECT)
        return is_public(text, size) ? FOUND_NOTHING : FOUND_SECRET;
    if (is_binary_key(text, size) || begins_as_key(text) || is_key_in_utf16(text))
        return FOUND_SECRET;
    if (is_binary(text) || (by_name == SECRECY_SOURCE && !is_misnamed(text)))
        return FOUND_NOTHING;
    if (quotes_key(text) || is_service_account(text) || is_credential_store(text) ||
        (by_name == SECRECY_SETTINGS && has_password(text)))
        return FOUND_SECRET;
    return len >= size && is_git_config(text) ? FOUND_GIT_CONFIG : FOUND_NOTHING;
}
