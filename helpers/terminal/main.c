/*
 * cordon-terminal: see abi/helpers/terminal.h. It holds its socket and nothing else, not even the
 * terminal, so bytes that subvert it can neither read the keyboard nor type.
 */
#include <stdio.h>

#include "helpers/confine/confine.h"
#include "helpers/terminal/filter.h"

int main(void)
{
    static struct terminal_filter filter;
    static char bytes[FILTER_INPUT_MAX];
    static char in_buffer[2 * FILTER_INPUT_MAX], out_buffer[2 * FILTER_INPUT_MAX];
    struct filter_message message;

    if (setvbuf(stdin, in_buffer, _IOFBF, sizeof in_buffer) ||
        setvbuf(stdout, out_buffer, _IOFBF, sizeof out_buffer) || confine_to_descriptors(0))
        return 1;
    while (fread(&message, sizeof message, 1, stdin) == 1 && message.len <= sizeof bytes &&
           fread(bytes, 1, message.len, stdin) == message.len) {
        AUTO_TEXT struct text out = {0};

        filter.debt = message.debt;
        filter.eight_bit = message.eight_bit;
        terminal_filter_hand_over(&filter, message.use, message.attached, &out);
        terminal_filter_run(&filter, bytes, message.len, &out);
        terminal_filter_appraise(&filter);
        message.picture = filter.picture;
        message.debt = filter.debt;
        message.len = out.len;
        if (out.failed || fwrite(&message, sizeof message, 1, stdout) != 1 ||
            fwrite(out.data ?: "", 1, out.len, stdout) != out.len || fflush(stdout))
            return 1;
    }
    return 0;
}
