/*
 * Any form of length `shortest` or more covers `stride` places at which one of its first grams of
 * eight bytes begins. So it is enough to look at one gram in each stride, in a bitmap of those. A
 * gram is too long to guess by timing that look-up, and comparisons take constant time.
 */
#include "helpers/http/secrets/scrub.h"

#include <ctype.h>
#include <string.h>

#include "base/host/words.h"
#include "base/random.h"
#include "helpers/http/secrets/forms.h"

#define GRAM_BYTES  sizeof(uint64_t)
#define STRIDE_MAX  64
#define BITMAP_BITS 18
#define ANY_CASE    0x2020202020202020
#define WORD_MARKS  "-_.~+/=%\\&#;"

static struct form *forms;
static size_t form_count, stride = STRIDE_MAX, reach;
static uint64_t bitmap[(1 << BITMAP_BITS) / 64], multiplier;
static bool has_wide_words; /* a secret has more than letters, digits and WORD_MARKS */

static uint64_t gram_at(const char *bytes)
{
    uint64_t gram;

    memcpy(&gram, bytes, sizeof gram);
    return gram | ANY_CASE;
}

static size_t bit_of(uint64_t gram)
{
    return gram * multiplier >> (64 - BITMAP_BITS);
}

static bool is_in_word(uint8_t byte)
{
    return has_wide_words ? byte >= ' ' : isalnum(byte) || (byte && strchr(WORD_MARKS, byte));
}

static void add_form(struct form form)
{
    forms = array_grow(forms, form_count, sizeof *forms);
    forms[form_count++] = form;
    reach = MAX(reach, form.len + 2); /* with two shared digits */

    size_t grams = form.len - GRAM_BYTES + 1;

    stride = MIN(stride, grams);
    for (size_t i = 0; i < MIN(grams, STRIDE_MAX); i++) {
        size_t bit = bit_of(gram_at(form.text + i));
        bitmap[bit / 64] |= (uint64_t)1 << bit % 64;
    }
    for (size_t i = 0; i < form.len; i++)
        has_wide_words |= !is_in_word(form.text[i]);
}

void scrub_learn(const char *secret, const char *placeholder)
{
    multiplier = multiplier ?: random_u64() | 1;
    forms_spell(secret, placeholder, add_form);
}

size_t scrub_reach(void)
{
    return reach;
}

static bool matches(const char *bytes, const struct form *form)
{
    unsigned difference = 0;

    for (size_t i = 0; i < form->len; i++) {
        uint8_t wanted = form->text[i];
        bool either_case = !form->alphabet & ((uint8_t)((wanted | 0x20) - 'a') < 26);

        difference |= ((uint8_t)bytes[i] ^ wanted) & ~(either_case << 5);
    }
    return !difference;
}

/* The two alphabets differ in two digits, which the match may not have had. */
static void replace_digit(char *digit, const struct form *form, struct shared_digit shared)
{
    static const char others[] = "+/-_";
    const char *other = *digit ? strchr(others, *digit) : NULL;
    const char *found = other    ? form->alphabet + 62 + (other - others) % 2
                        : *digit ? strchr(form->alphabet, *digit)
                                 : NULL;

    if (found)
        *digit = form->alphabet[((found - form->alphabet) & ~shared.mask) | shared.bits];
}

static void replace(char *bytes, size_t len, size_t at, const struct form *form)
{
    memcpy(bytes + at, form->stand_in, form->len);
    if (form->before.mask && at)
        replace_digit(bytes + at - 1, form, form->before);
    if (form->after.mask && at + form->len < len)
        replace_digit(bytes + at + form->len, form, form->after);
}

/* Tries each form that has the gram at `place`. */
static void replace_around(char *bytes, size_t len, size_t place, bool has_more)
{
    uint64_t gram = gram_at(bytes + place);

    for (const struct form *form = forms; form < forms + form_count; form++) {
        size_t needed = form->len + (has_more && form->after.mask);

        for (size_t offset = 0; offset < MIN(stride, place + 1); offset++) {
            size_t at = place - offset;

            if (gram_at(form->text + offset) == gram && at + needed <= len &&
                matches(bytes + at, form))
                return replace(bytes, len, at, form);
        }
    }
}

void scrub(char *bytes, size_t len, size_t old_len, bool has_more)
{
    for (size_t place = old_len - MIN(old_len, reach); place + GRAM_BYTES <= len; place += stride) {
        size_t bit = bit_of(gram_at(bytes + place));

        if (unlikely(bitmap[bit / 64] >> bit % 64 & 1))
            replace_around(bytes, len, place, has_more);
    }
}

size_t scrub_last_word(const char *bytes, size_t len)
{
    size_t count = 0;

    while (count < MIN(len, reach) && is_in_word(bytes[len - count - 1]))
        count++;
    return count;
}
