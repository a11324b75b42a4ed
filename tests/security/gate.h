/* A guest's way round the stub: host calls from the gate page, and the mailbox protocol by hand. */
#pragma once

#include "abi/guest/mailbox.h"

/* Plants our own `syscall` instructions in the unused end of the gate page. Call it first. */
void gate_open(void);

/* Each returns what the kernel does. */
long gate_syscall(long a0, long a1, long a2, long a3, long a4, long a5, long nr);
long gate_int80(long a0, long a1, long a2, long a3, long a4, long a5, long nr);
/* A child of this clone never returns, and never reports: it sleeps until it is killed. */
long gate_clone_mute(long flags);

#define GATE(name, ...) GATE_(SYS_##name, __VA_ARGS__, 0, 0, 0, 0, 0, 0)
#define GATE_(nr, a0, a1, a2, a3, a4, a5, ...)                                                     \
    gate_syscall((long)(a0), (long)(a1), (long)(a2), (long)(a3), (long)(a4), (long)(a5), nr)

/* From now on kicks go unheard, and a trapped call or a fault kills the host process. */
void gate_block_signals(void);

struct mailbox *gate_mailbox(void);
/* Says the hello of the thread that was given this mailbox, and uses that from now on. */
void gate_become(struct mailbox *mailbox);
/* Makes a call with whatever the mailbox holds, and follows no order in the reply. */
long gate_ask(uint32_t nr, const long args[6]);
