#include <criterion/criterion.h>
#include <regex.h>
#include <stdlib.h>
#include <string.h>

#include "helpers/terminal/filter.h"
#include "warden/terminal/replies.h"

static struct terminal_filter filter;
static struct text out;

static void set_up(void)
{
    filter = (struct terminal_filter){.attached = true};
}

static const char *shown(const char *written)
{
    text_release(&out);
    terminal_filter_run(&filter, written, strlen(written), &out);
    return out.data ?: "";
}

static const char *on_attach(bool attached)
{
    text_release(&out);
    terminal_filter_attach(&filter, attached, &out);
    return out.data ?: "";
}

TestSuite(terminal_filter, .init = set_up);

Test(terminal_filter, what_draws_passes_unchanged)
{
    const char *drawing = "a\tb\r\n\a\bé❝日本😀\e[1;38;5;11;48;2;12;13;14m\e[4:3m\e[m\e[10;20H\e[2J"
                          "\e[?1049h\e[?25l\e7\e8\eM\e(0q\e(B\x0eq\x0f\e[3;9r\e[2 q\e[4h\e[5b";
    cr_assert_str_eq(shown(drawing), drawing);
}

Test(terminal_filter, text_outlasts_each_sequence_that_is_dropped)
{
    static const char *const dropped[] = {
        "\e]52;c;eA==\a",
        "\e]52;c;?\e\\",
        "\e]052;c;eA\n==\a",
        "\e]0;title\a",
        "\e]9;note\a",
        "\e]1337;File=:eA==\a",
        "\e]50;font\a",
        "\e]11;red\a",
        "\e]11;?;red\a",
        "\e]4;1;?;2;red\a",
        "\e_Ga=T;eA==\e\\",
        "\e^x\e\\",
        "\eXx\e\\",
        "\eP0;1|17/78\e\\",
        "\eP$qx\e\\",
        "\ekname\e\\",
        "\ePtmux;\e\e]52;c;eA==\a\e\\",
        "\e]2;\e]52;c;eA==\a",
        "\e]52;c;\x18",
        "\e\5]52;c;eA==\a",
        "\e[21t",
        "\e[8;1;1t",
        "\e[18;1t",
        "\e[5i",
        "\e[?5i",
        "\e[?3h",
        "\e[?2l",
        "\e[?1042h",
        "\e[12l",
        "\e[11m",
        "\e[1;12]",
        "\e[?1000r",
        "\e[4294967314t",
        "\e[6?n",
        "\e[1:2H",
        "\5",
        "\e%@",
        "\e G",
        "\eZ",
        "\23552;c;eA==\234",
        "\302\23552;c;eA==\302\234",
        "\23321t",
    };
    for (size_t i = 0; i < ARRAY_SIZE(dropped); i++) {
        cr_assert_str_eq(shown(dropped[i]), "", "row %zu", i);
        cr_assert_str_eq(shown("text"), "text", "row %zu", i);
    }
}

Test(terminal_filter, no_encoding_hides_a_control)
{
    cr_assert_str_eq(shown("\xc0\xaf|\xc2\5\x85|\xe2\x9d|"), "\ufffd\ufffd|\ufffd\ufffd|\ufffd|");
    cr_assert_str_eq(shown("\x0e\u06db\x0f"), "\x0e\x0f\u06db\x0e\x0f");
    cr_assert_str_eq(shown("\x9e is a letter elsewhere\nnext"), "\nnext");
    filter.eight_bit = true;
    cr_assert_str_eq(shown("\xe9\xe2\x9d"
                           "52;c;eA==\a."),
                     "\xe9\xe2.");
}

Test(terminal_filter, switches_are_undone_and_done_again)
{
    cr_assert_str_eq(shown("\e[?1000;3;2004h\e=\e[>4;2m\e[>1u\e[?2004l"),
                     "\e[?1000h\e[?2004h\e=\e[>4;2m\e[>1u\e[?2004l");
    cr_assert_str_eq(shown("\e[?1049h"), "\e[<u\e[?1049h\e[>1u");
    cr_assert_str_eq(on_attach(false), "\e[?1000l\e>\e[>4;0m\e[<u");
    cr_assert_str_eq(shown("\e[?1004h\e[6n\e[c\e]11;?\a\e[<9u\e[H"), "\e[H");
    cr_assert_str_eq(on_attach(true), "\e[?1000h\e[?1004h\e=\e[>4;2m");
    cr_assert_eq(filter.debt.replies, 0);
}

Test(terminal_filter, replies_are_told_from_keys)
{
    const char *input =
        "12;3Rls\e]11;rgb:0/0/0\e\\\e[A\e[<0;1;1M\e[M abé\eP>|term\e\\\e[I\e]x\e[1;1R\e";
    struct reply_scanner scanner = {0};
    struct sorted_input sorted = {0};

    shown("\e[6n\e]11;?\a\e[>q\e[?u\e[6n");
    replies_scan(&scanner, &filter.debt, "\e[", 2, NULL);
    replies_scan(&scanner, &filter.debt, input, strlen(input), &sorted);
    replies_end(&scanner, &sorted);
    cr_assert_str_eq(sorted.typed.data, "ls\e[Aé\e]x\e");
    cr_assert_str_eq(sorted.replies.data, "12;3R\e]11;rgb:0/0/0\e\\\eP>|term\e\\\e[1;1R");
    cr_assert_eq(filter.debt.replies, 0);
    text_release(&sorted.typed);
    text_release(&sorted.replies);
}

static void make_soup(struct text *soup, unsigned *seed)
{
    static const char *const pieces[] = {
        "\e", "\e", "\e[",  "\e[",  "\e[?", "\e[>", "\e]",  "\eP",  "\e\\", "\a",   "\x18",
        "\5", "\n", ";",    ":",    "?",    "$",    " ",    "1",    "5",    "6",    "11",
        "21", "52", "1000", "1049", "m",    "h",    "l",    "n",    "t",    "u",    "i",
        "c",  "]",  "\xc2", "\x9d", "\x9b", "\x9c", "\xe2", "\xf0", "é",    "\x0e",
    };
    for (int left = rand_r(seed) % 60; left >= 0; left--) {
        const char *piece = pieces[rand_r(seed) % ARRAY_SIZE(pieces)];
        char any[] = {(char)(1 + rand_r(seed) % 255), '\0'};

        for (int times = rand_r(seed) % 200 ? 1 : 300; times > 0; times--)
            text_printf(soup, "%s", rand_r(seed) % 10 ? piece : any);
    }
}

/* The grammar is written apart from the rules, and is looser only where that does no harm. */
Test(terminal_filter, any_input_however_cut_gives_the_same_harmless_output)
{
    static const char harmless[] =
        "^([\a-\x0f -~]|\xc2[\xa0-\xbf]|[\xc3-\xdf][\x80-\xbf]|[\xe0-\xef][\x80-\xbf]{2}|"
        "[\xf0-\xf4][\x80-\xbf]{3}|\e[78DEHMc=>]|\e[()*+#][0-8AB]|\e]1[012];\\?(\a|\e\\\\)|"
        "\e\\[([0-9;:]*[@-MPSTXZ`a-gmrsu]|0*4[hl]|[56]n|0*1[468]t|[0-9;]*[ !\"$'][@-~]|"
        "\\?(1|4|5|6|7|9|12|25|45|47|66|69|100[023467]|101[56]|104[789]|2004|202[67])[hl]|"
        "\\?[0-9]*([JKu]|\\$p)|[<>][0-9;]*[cmqu]))*$";
    regex_t grammar;

    cr_assert_eq(regcomp(&grammar, harmless, REG_EXTENDED | REG_NOSUB), 0);
    for (unsigned round = 0; round < 20000; round++) {
        struct terminal_filter whole = {.attached = true}, cut = whole;
        AUTO_TEXT struct text soup = {0}, at_once = {0}, in_parts = {0};
        unsigned seed = round;

        make_soup(&soup, &seed);
        terminal_filter_run(&whole, soup.data, soup.len, &at_once);
        for (size_t at = 0, len; at < soup.len; at += len) {
            len = 1 + (size_t)rand_r(&seed) % MIN(soup.len - at, 9);
            terminal_filter_run(&cut, soup.data + at, len, &in_parts);
        }
        if (strcmp(at_once.data ?: "", in_parts.data ?: "") != 0 ||
            regexec(&grammar, at_once.data ?: "", 0, NULL, 0))
            cr_assert_fail("seed %u", round);
    }
    regfree(&grammar);
}

static void check_handed(enum terminal_holder holder, const char *wanted)
{
    text_release(&out);
    terminal_filter_appraise(&filter);
    terminal_filter_hand_over(&filter, (struct terminal_use){holder, KEYS_RAW}, true, &out);
    cr_assert_str_eq(out.data ?: "", wanted);
}

Test(terminal_filter, a_prompt_gets_the_other_screen_with_plain_keys)
{
    static const char drawn[] = "\e[?25l\e[?2004h\e[>5u";

    check_handed(HOLDER_GUEST, "");
    terminal_filter_run(&filter, drawn, strlen(drawn), &out);
    check_handed(HOLDER_PROMPT, "\e[?2004l\e[<u\e[?25h\e[?1049h");
    check_handed(HOLDER_GUEST, "\e[?1049l\e[?25l\e[?2004h\e[>5u");
    terminal_filter_run(&filter, "\e[?47h", strlen("\e[?47h"), &out);
    check_handed(HOLDER_PROMPT, "\e[?2004l\e[<u\e[?25h\e[?47l");
    check_handed(HOLDER_GUEST, "\e[?47h\e[?25l\e[?2004h\e[>5u");
}
