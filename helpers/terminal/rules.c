/*
 * The sequences that may reach a terminal. The names are those of xterm's "Control Sequences".
 *
 * One passes if it only draws in the window; or asks a question whose reply holds no text that a
 * guest chose; or changes what the keys and the mouse send, in a way that we can undo. The last two
 * kinds pass only while the filter is attached. Whatever is not listed here is dropped.
 */
#include <ctype.h>
#include <string.h>

#include "helpers/terminal/filter.h"

#define DIGITS         "0123456789"
#define DIGITS_MAX     5
#define PARAMETERS_MAX 32
#define ANY            PARAMETERS_MAX
#define OTHER_KEYS     4 /* the resource of XTMODKEYS that is modifyOtherKeys */

struct control {
    const char *text; /* from the bracket on */
    char name[4];     /* its private marker, intermediate and final bytes */
    unsigned values[PARAMETERS_MAX];
    bool is_part[PARAMETERS_MAX]; /* it follows a colon */
    size_t count;
};

enum mode_kind {
    MODE_DRAWS,
    MODE_SCREEN,  /* changes to the other screen */
    MODE_UNDONE,  /* is reset when the guest loses the terminal */
    MODE_REPORTS, /* likewise, and has the terminal send when no key was pressed */
};

static const struct private_mode {
    unsigned number;
    enum mode_kind kind;
} private_modes[] = {
    {1, MODE_UNDONE},     /* application cursor keys */
    {4, MODE_DRAWS},      /* smooth scrolling */
    {5, MODE_DRAWS},      /* reverse video */
    {6, MODE_DRAWS},      /* origin */
    {7, MODE_DRAWS},      /* wrapping */
    {9, MODE_REPORTS},    /* mouse: presses */
    {12, MODE_DRAWS},     /* blinking cursor */
    {25, MODE_DRAWS},     /* visible cursor */
    {45, MODE_DRAWS},     /* reverse wrapping */
    {47, MODE_SCREEN},    /* alternate screen */
    {66, MODE_UNDONE},    /* application keypad */
    {69, MODE_DRAWS},     /* left and right margins */
    {1000, MODE_REPORTS}, /* mouse: buttons */
    {1002, MODE_REPORTS}, /* mouse: drags */
    {1003, MODE_REPORTS}, /* mouse: all motion */
    {1004, MODE_REPORTS}, /* focus */
    {1006, MODE_UNDONE},  /* mouse reports in SGR's form */
    {1007, MODE_UNDONE},  /* the wheel as cursor keys */
    {1015, MODE_UNDONE},  /* mouse reports in urxvt's form */
    {1016, MODE_UNDONE},  /* mouse reports in pixels */
    {1047, MODE_SCREEN},  /* alternate screen, cleared */
    {1048, MODE_DRAWS},   /* saved cursor */
    {1049, MODE_SCREEN},  /* both */
    {2004, MODE_UNDONE},  /* bracketed paste */
    {2026, MODE_UNDONE},  /* synchronised output, which holds the picture still */
    {2027, MODE_DRAWS},   /* grapheme clusters */
};

_Static_assert(ARRAY_SIZE(private_modes) <= 64, "each has a bit in terminal_switches");

static void pass(const char *sequence, struct text *out)
{
    text_append(out, "\e", 1);
    text_append(out, sequence, strlen(sequence));
}

static void expect_reports(struct terminal_filter *filter)
{
    filter->debt.reports = filter->debt.unfenced = true;
}

static bool ask(struct terminal_filter *filter, const char *sequence, struct text *out)
{
    if (filter->attached) {
        filter->debt.replies++;
        filter->debt.unfenced = true;
        pass(sequence, out);
    }
    return filter->attached;
}

/* ---- Switches. ---- */

static void send_mode(struct terminal_filter *filter, const struct private_mode *mode, bool on,
                      struct text *out)
{
    text_printf(out, "\e[?%u%c", mode->number, on ? 'h' : 'l');
    if (mode->kind == MODE_REPORTS && (on || filter->debt.reports))
        expect_reports(filter);
}

/* Pushes the guest's flags on the terminal's stack, or pops them. */
static void send_keyboard(struct terminal_filter *filter, bool on, struct text *out)
{
    const struct terminal_switches *switches = &filter->switches;

    if (!filter->attached || !switches->keyboard_depth)
        return;
    expect_reports(filter);
    if (on)
        text_printf(out, "\e[>%uu", switches->keyboard[switches->keyboard_depth - 1]);
    else
        pass("[<u", out);
}

static void send_switches(struct terminal_filter *filter, bool on, struct text *out)
{
    const struct terminal_switches *switches = &filter->switches;

    if (!filter->attached)
        return;
    for (size_t i = 0; i < ARRAY_SIZE(private_modes); i++)
        if (switches->modes >> i & 1)
            send_mode(filter, &private_modes[i], on, out);
    if (switches->keypad)
        pass(on ? "=" : ">", out);
    if (switches->other_keys)
        text_printf(out, "\e[>%d;%um", OTHER_KEYS, on ? switches->other_keys : 0);
    send_keyboard(filter, on, out);
}

void terminal_filter_attach(struct terminal_filter *filter, bool attached, struct text *out)
{
    if (filter->attached == attached)
        return;
    send_switches(filter, false, out);
    filter->attached = attached;
    send_switches(filter, true, out);
}

static const struct private_mode *find_mode(unsigned number)
{
    for (size_t i = 0; i < ARRAY_SIZE(private_modes); i++)
        if (private_modes[i].number == number)
            return &private_modes[i];
    return NULL;
}

static void set_mode(struct terminal_filter *filter, const struct private_mode *mode, bool on,
                     struct text *out)
{
    uint64_t bit = (uint64_t)1 << (mode - private_modes), *modes = &filter->switches.modes;
    bool undone = mode->kind == MODE_UNDONE || mode->kind == MODE_REPORTS;

    terminal_drawing_note_mode(&filter->drawing, mode->number, on);
    if (undone)
        *modes = on ? *modes | bit : *modes & ~bit;
    /* Each screen has a stack of keyboard flags, and ours must be on the one that shows. */
    if (mode->kind == MODE_SCREEN)
        send_keyboard(filter, false, out);
    if (!undone || filter->attached)
        send_mode(filter, mode, on, out);
    if (mode->kind == MODE_SCREEN)
        send_keyboard(filter, true, out);
}

/* ---- Control sequences. ---- */

typedef void control_rule(struct terminal_filter *filter, const struct control *control,
                          struct text *out);

static void draws(struct terminal_filter *filter, const struct control *control, struct text *out)
{
    pass(control->text, out);
}

static void goes_up(struct terminal_filter *filter, const struct control *control, struct text *out)
{
    filter->drawing.went_up = true;
    pass(control->text, out);
}

static void margins(struct terminal_filter *filter, const struct control *control, struct text *out)
{
    filter->drawing.top = control->values[0];
    filter->drawing.bottom = control->values[1];
    pass(control->text, out);
}

static void soft_reset(struct terminal_filter *filter, const struct control *control,
                       struct text *out)
{
    filter->drawing = (struct terminal_drawing){.alternate = filter->drawing.alternate};
    pass(control->text, out);
}

/* 11 to 19 choose a font, and on Linux's console turn UTF-8 off. */
static void rendition(struct terminal_filter *filter, const struct control *control,
                      struct text *out)
{
    for (size_t i = 0; i < control->count; i++) {
        unsigned value = control->is_part[i] ? 0 : control->values[i];
        bool is_colour = value == 38 || value == 48 || value == 58;

        if (value >= 11 && value <= 19)
            return;
        if (is_colour && i + 1 < control->count && !control->is_part[i + 1])
            i += control->values[i + 1] == 5 ? 2 : control->values[i + 1] == 2 ? 4 : 0;
    }
    pass(control->text, out);
}

static void insert_mode(struct terminal_filter *filter, const struct control *control,
                        struct text *out)
{
    if (control->values[0] != 4)
        return;
    filter->drawing.inserts = control->name[0] == 'h';
    pass(control->text, out);
}

static void private_mode(struct terminal_filter *filter, const struct control *control,
                         struct text *out)
{
    for (size_t i = 0; i < control->count; i++) {
        const struct private_mode *mode = find_mode(control->values[i]);

        if (mode)
            set_mode(filter, mode, control->name[1] == 'h', out);
    }
}

static void other_keys(struct terminal_filter *filter, const struct control *control,
                       struct text *out)
{
    if (control->values[0] != OTHER_KEYS)
        return;
    filter->switches.other_keys = control->values[1];
    if (filter->attached)
        pass(control->text, out);
}

static void keyboard(struct terminal_filter *filter, const struct control *control,
                     struct text *out)
{
    unsigned *depth = &filter->switches.keyboard_depth, value = control->values[0];
    unsigned how = control->values[1];

    send_keyboard(filter, false, out);
    if (control->name[0] == '<') {
        *depth -= MIN(MAX(value, 1), *depth);
    } else {
        if (!*depth || (control->name[0] == '>' && *depth < KEYBOARD_STACK_MAX))
            filter->switches.keyboard[(*depth)++] = 0;

        unsigned *flags = &filter->switches.keyboard[*depth - 1];
        *flags = (how == 2 ? *flags | value : how == 3 ? *flags & ~value : value) & UINT8_MAX;
    }
    send_keyboard(filter, true, out);
}

static void asks(struct terminal_filter *filter, const struct control *control, struct text *out)
{
    if (control->values[0] == 0)
        ask(filter, control->text, out);
}

static void asks_status(struct terminal_filter *filter, const struct control *control,
                        struct text *out)
{
    if (control->values[0] == 5) {
        ask(filter, "[5n", out);
    } else if (control->values[0] == 6 && ask(filter, "[6n", out)) {
        filter->debt.positions++;
        filter->debt.unfenced = false;
    }
}

/* A guest that heard of another mode would count on it. */
static void asks_mode(struct terminal_filter *filter, const struct control *control,
                      struct text *out)
{
    if (find_mode(control->values[0]))
        ask(filter, control->text, out);
}

/* Of the window operations, only these: the size of the text area and of a cell. */
static void asks_size(struct terminal_filter *filter, const struct control *control,
                      struct text *out)
{
    if (control->values[0] == 14 || control->values[0] == 16 || control->values[0] == 18)
        ask(filter, control->text, out);
}

static const struct {
    const char *prefix; /* the private marker and the intermediate byte, if any */
    const char *finals;
    size_t most; /* parameters */
    control_rule *apply;
} control_rules[] = {
    {"", "m", ANY, rendition},      /* SGR */
    {"", "Hf", 2, goes_up},         /* the cursor's position */
    {"", "AFd", 1, goes_up},        /* its moves */
    {"", "BCDEGIZ`ae", 1, draws},   /* those that stay on the line, or go down */
    {"", "@JKLMPSTXbg", 1, draws},  /* insert, erase, delete, scroll, repeat, clear tabs */
    {"", "r", 2, margins},          /* DECSTBM */
    {"", "s", 2, draws},            /* side margins; save the cursor */
    {"", "u", 0, draws},            /* restore it */
    {"", "hl", 1, insert_mode},     /* SM, RM */
    {"?", "hl", ANY, private_mode}, /* DECSET, DECRST */
    {"?", "JK", 1, draws},          /* selective erase */
    {"\"", "q", 1, draws},          /* protection from that */
    {" ", "@Aq", 1, draws},         /* scroll sideways; the cursor's shape */
    {"'", "}~", 1, draws},          /* insert and delete columns */
    {"$", "rtvxz{", 8, draws},      /* rectangles */
    {"!", "p", 0, soft_reset},      /* DECSTR */
    {">", "m", 2, other_keys},      /* XTMODKEYS */
    {">", "u", 1, keyboard},        /* kitty's keyboard protocol: push */
    {"<", "u", 1, keyboard},        /* pop */
    {"=", "u", 2, keyboard},        /* set */
    {"?", "u", 0, asks},            /* ask */
    {"", "c", 1, asks},             /* DA1 */
    {">", "cq", 1, asks},           /* DA2, XTVERSION */
    {"", "n", 1, asks_status},      /* DSR, CPR */
    {"?$", "p", 1, asks_mode},      /* DECRQM */
    {"", "t", 1, asks_size},        /* XTWINOPS */
};

/* Numbers are kept short, so that no terminal overflows and reads another than we did. */
static bool parse_control(const char *text, struct control *control)
{
    const char *at = text + 1;
    size_t marked = *at >= '<' && *at <= '?';

    *control = (struct control){.text = text, .name = {*at}};
    at += marked;
    for (bool more = *at >= '0' && *at <= ';'; more; control->count++) {
        if (control->count == PARAMETERS_MAX || strspn(at, DIGITS) > DIGITS_MAX)
            return false;
        control->is_part[control->count] = at[-1] == ':';
        for (; isdigit(*at); at++)
            control->values[control->count] = control->values[control->count] * 10 + (*at - '0');
        more = *at == ';' || *at == ':';
        at += more;
    }
    if (strlen(at) > 2 || (strlen(at) == 2 && *at >= '0'))
        return false;
    strcpy(control->name + marked, at);
    return strcmp(control->name, "m") == 0 || !strchr(text, ':');
}

static void apply_control(struct terminal_filter *filter, const char *text, struct text *out)
{
    struct control control;

    if (!parse_control(text, &control))
        return;

    size_t len = strlen(control.name) - 1;

    for (size_t i = 0; i < ARRAY_SIZE(control_rules); i++) {
        const char *prefix = control_rules[i].prefix;

        if (strlen(prefix) == len && memcmp(prefix, control.name, len) == 0 &&
            strchr(control_rules[i].finals, control.name[len])) {
            if (control.count <= control_rules[i].most)
                control_rules[i].apply(filter, &control, out);
            return;
        }
    }
}

/* ---- The rest. ---- */

/* The foreground, the background, the cursor, or one entry of the palette. */
static bool asks_colour(const char *command)
{
    if (strncmp(command, "4;", 2) == 0) {
        size_t digits = strspn(command + 2, DIGITS);

        return digits >= 1 && digits <= 3 && strcmp(command + 2 + digits, ";?") == 0;
    }
    return !strcmp(command, "10;?") || !strcmp(command, "11;?") || !strcmp(command, "12;?");
}

static bool is_one_of(const char *sequence, const char *firsts, const char *seconds)
{
    return strlen(sequence) == 2 && strchr(firsts, sequence[0]) && strchr(seconds, sequence[1]);
}

void terminal_rules_apply(struct terminal_filter *filter, const char *sequence,
                          const char *string_end, struct text *out)
{
    switch (sequence[0]) {
    case '[':
        apply_control(filter, sequence, out);
        break;
    case ']':
        if (asks_colour(sequence + 1) && ask(filter, sequence, out))
            text_append(out, string_end, strlen(string_end));
        break;
    case '=':
    case '>':
        filter->switches.keypad = sequence[0] == '=';
        if (filter->attached)
            pass(sequence, out);
        break;
    case 'c': /* RIS, by which not every terminal turns everything off */
        send_switches(filter, false, out);
        filter->switches = (struct terminal_switches){0};
        filter->drawing = (struct terminal_drawing){0};
        pass(sequence, out);
        break;
    default: /* save and restore the cursor, index, set a tab; character sets; sizes of lines */
        if (strchr("78DEHM", sequence[0]) || is_one_of(sequence, "()*+", "0AB") ||
            is_one_of(sequence, "#", "34568"))
            pass(sequence, out);
        break;
    }
}
