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

struct filter_message {
    struct terminal_debt debt; /* before these bytes, and in the answer after them */
    uint32_t len;
    uint16_t eight_bit; /* the terminal does not use UTF-8 */
    uint16_t attached;  /* what the terminal sends comes to cordon, so it may be asked things */
};
