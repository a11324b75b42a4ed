/*
 * cordon-terminal filters a guest's output for one terminal. Its stdin and stdout are one stream
 * socket. To each struct filter_message, and the bytes that follow that, it answers with another.
 */
#pragma once

#include "base/compiler.h"

#define SEQUENCE_MAX      256
#define FILTER_INPUT_MAX  (16 * KIB)
#define FILTER_OUTPUT_MAX MIB

/* What the terminal has been made to send. */
struct terminal_debt {
    uint64_t replies;
    uint64_t positions; /* those of the replies that report the cursor's, which all terminals do */
    uint32_t reports;   /* of the mouse, the focus or keys: nobody knows how many */
    uint32_t unfenced;  /* something has been asked for since the cursor's position last was */
};

/* Who has the terminal. For any but the first, the guest's modes are undone. */
enum terminal_holder {
    HOLDER_GUEST,
    HOLDER_PROMPT, /* which gets the other screen, if a program has taken one */
    HOLDER_SHELL,
};

enum terminal_keys {
    KEYS_BY_LINE,
    KEYS_RAW,
    KEYS_UNKNOWN, /* only what it draws can tell */
};

struct terminal_use {
    uint8_t holder, keys;
};

/* What the guest makes of the screen. */
struct terminal_picture {
    uint8_t is_taken;     /* a program keeps it drawn, so any line of ours would spoil that */
    uint8_t is_alternate; /* and so it is wiped when another holder has had it */
};

struct filter_message {
    struct terminal_debt debt; /* before these bytes, and in the answer after them */
    uint32_t len;
    uint16_t eight_bit; /* the terminal does not use UTF-8 */
    uint16_t attached;  /* what the terminal sends comes to cordon, so it may be asked things */
    struct terminal_use use;
    struct terminal_picture picture; /* in the answer */
};
