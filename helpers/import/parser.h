/* The parser's side of protocol.h. It lives for one import, so it frees nothing. */
#pragma once

#include "helpers/confine/refuse.h" /* the importer has a `refuse` of its own, which tells its parent */
#include "helpers/import/protocol.h"

void parser_begin_file(uint32_t number, uint64_t size);
void parser_write(uint64_t offset, const void *bytes, size_t len);
void parser_drop_file(uint32_t number);

/* Each yields a descriptor, or -errno. */
MUST_CHECK int parser_open(const char *path);
MUST_CHECK int parser_open_scratch(void);

PRINTF(1, 2) void parser_begin_step(const char *format, ...);
void parser_progress(uint64_t done, uint64_t total);
