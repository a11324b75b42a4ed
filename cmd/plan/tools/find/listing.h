/*
 * Which of the programs in a directory lead elsewhere. Of a thousand, few do, and fewer to a place
 * that another has not. So for a large directory their names are kept, until it changes. Only names
 * are: whoever could forge them would have a program overlooked, and nothing more shared.
 */
#pragma once

#include "base/host/words.h"

/*
 * The links that leave it, and for each place that its scripts name, one that does. Given a `tree`
 * around it, only the links that leave that.
 */
struct words programs_that_lead_out(const char *directory, const char *tree);
