/* A host terminal whose master is the engine's. The sandbox uses it as `cordon run` would. */
#pragma once

#include "cmd/oci/commands.h"
#include "cmd/oci/process.h"

/* Do the options fit the process? If not, says why. */
MUST_CHECK int console_check(const struct invocation *given, const struct process_spec *process,
                             bool detached);
/* Makes it the streams and the terminal of the caller, a session leader. On failure, says why. */
MUST_CHECK int console_attach(const char *socket_path, const struct process_spec *process);
