#pragma once

#include <err.h>
#include <stdlib.h>

/* Ends the program, naming the condition and errno, unless the condition holds. */
#define REQUIRE(condition) ((condition) ? (void)0 : err(EXIT_FAILURE, "%s", #condition))
