/*
 * Reading config.json so that nothing in it can be overlooked. A value that is read is taken out of
 * its object, and config_check_spent refuses whatever is left, a value of the wrong type included.
 * All of these accept a NULL object, and what they return lasts for the run.
 */
#pragma once

#include <jansson.h>

#include "base/host/words.h"

/* An object. On failure, says why and returns NULL. */
MUST_CHECK json_t *config_load(const char *path);

const char *config_text(json_t *object, const char *key); /* NULL if it is missing or empty */
int64_t config_number(json_t *object, const char *key, int64_t otherwise);
uint64_t config_unsigned(json_t *object, const char *key, uint64_t otherwise);
bool config_flag(json_t *object, const char *key);
/* A list of strings. A NULL follows its items, if it has any. */
struct words config_words(json_t *object, const char *key);
/* Takes a value that needs nothing done. */
void config_accept(json_t *object, const char *key);

/* Names the first field that is left and asks for something, and returns -ENOTSUP. */
MUST_CHECK int config_check_spent(json_t *value, const char *path);

#define config_for_each(item, object, key)                                                         \
    for (json_t * item, *item##_list = json_object_get(object, key); item##_list;                  \
         item##_list = NULL)                                                                       \
        for (size_t item##_index = 0; ((item) = json_array_get(item##_list, item##_index));        \
             item##_index++)
