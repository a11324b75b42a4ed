/* Where a program says that another lies. Its bytes may be a stranger's. */
#pragma once

#include "base/host/words.h"

/* The absolute paths in a script's "#!" line, and in the lines near its start that say exec.
 * False if it is no script. */
bool script_leads(int directory, const char *name, struct words *leads);
/* The directory that a venv's pyvenv.cfg gives as its interpreter's, or NULL. */
const char *venv_home(const char *prefix);
