#include "loader/elf/script.h"

#include <criterion/criterion.h>

static struct script script;

static bool parse(const char *text)
{
    return script_parse(&script, cursor_over(text, strlen(text)));
}

Test(script, the_rest_of_the_line_is_one_argument)
{
    cr_assert(parse("#! \t/bin/sh  -e \t-u \t\nmore"));
    cr_assert_str_eq(script.interpreter, "/bin/sh");
    cr_assert(script.has_argument);
    cr_assert_str_eq(script.argument, "-e \t-u");
}

Test(script, trailing_blanks_are_no_argument)
{
    cr_assert(parse("#!/bin/sh \t\n"));
    cr_assert_str_eq(script.interpreter, "/bin/sh");
    cr_assert_not(script.has_argument);
}

Test(script, a_carriage_return_is_part_of_the_name)
{
    cr_assert(parse("#!/bin/sh\r\n"));
    cr_assert_str_eq(script.interpreter, "/bin/sh\r");
}

Test(script, needs_the_mark_and_a_name)
{
    const char *refused[] = {"", "#", " #!/bin/sh\n", "#!\n", "#! \t \n/bin/sh\n"};
    for (size_t i = 0; i < ARRAY_SIZE(refused); i++)
        cr_assert_not(parse(refused[i]), "%s", refused[i]);
}

Test(script, a_long_argument_is_cut_and_a_long_name_refused)
{
    char line[400] = "#!";
    memset(line + 2, 'x', sizeof line - 3);
    cr_assert_not(parse(line));

    line[SCRIPT_LINE_BYTES - 1] = ' ';
    cr_assert(parse(line));
    cr_assert_eq(strlen(script.interpreter), SCRIPT_LINE_BYTES - 3);
    cr_assert_not(script.has_argument);

    line[4] = ' ';
    cr_assert(parse(line));
    cr_assert_eq(strlen(script.argument), SCRIPT_LINE_BYTES - 6);
}
