/* --deny-exec and --ask-exec. */
#pragma once

#include "abi/warden/oversight.h"
#include "warden/oversight/command.h"
#include "warden/plan/options.h"

/* For a rule that exists. -EACCES, or -EINPROGRESS if an OVERSIGHT_ANSWER will follow. */
int exec_rules_judge(const struct options *options, const struct oversight_request *header,
                     const struct guest_command *command);
void exec_rules_withdraw(uint64_t id);
