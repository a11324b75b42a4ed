#include "helpers/http/exchange/head.h"

#include <fnmatch.h>

#include "abi/net/fault.h"

const char *head_next(const struct head *head, const char *name)
{
    if (!head->text.len || head_failed(head))
        return NULL;
    name = name ? field_value(field_value(name)) : head->text.data;
    return name < head->text.data + head->text.len ? name : NULL;
}

void head_extend(struct head *head, const void *bytes, size_t len)
{
    head->is_too_large |= head->text.len + len > HTTP_HEAD_MAX;
    if (!head->is_too_large)
        text_append(&head->text, bytes, len);
}

void head_end_string(struct head *head)
{
    head_extend(head, "", 1);
}

const char *head_get(const struct head *head, const char *name)
{
    head_for_each(field, head) if (strcasecmp(field, name) == 0) return field_value(field);
    return NULL;
}

size_t head_count(const struct head *head, const char *name)
{
    size_t count = 0;

    head_for_each(field, head) count += strcasecmp(field, name) == 0;
    return count;
}

static bool has_token(const char *list, const char *token)
{
    for (size_t len; *(list += strspn(list, ", \t")); list += len) {
        len = strcspn(list, ", \t");
        if (len == strlen(token) && strncasecmp(list, token, len) == 0)
            return true;
    }
    return false;
}

bool head_lists(const struct head *head, const char *name, const char *token)
{
    head_for_each(field, head) if (strcasecmp(field, name) == 0 &&
                                   has_token(field_value(field), token)) return true;
    return false;
}

void head_add(struct head *head, const char *name, const char *value)
{
    text_append_string(&head->text, name);
    text_append_string(&head->text, value);
}

void head_set(struct head *head, const char *name, const char *value)
{
    struct head changed = {0};

    if (!head_get(head, name))
        return value ? head_add(head, name, value) : (void)0;
    head_for_each(field, head)
    {
        if (strcasecmp(field, name) != 0)
            head_add(&changed, field, field_value(field));
        else if (value)
            head_add(&changed, field, TAKE(value));
    }
    head_release(head);
    *head = changed;
}

void head_release(struct head *head)
{
    text_release(&head->text);
    head->is_too_large = false;
}

bool name_is_among(const char *name, const char *const *globs)
{
    for (; *globs; globs++)
        if ((**globs == '*' || (*name | 0x20) == (**globs | 0x20)) &&
            fnmatch(*globs, name, FNM_CASEFOLD) == 0)
            return true;
    return false;
}
