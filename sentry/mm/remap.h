/*
 * Moving shared mappings of a host file on to its copy, so that they see what is written there.
 *
 * A host file is mapped as it is, since most are never written. One that is then opened for writing
 * is copied up, and the open waits until each address space that maps it has been put right. Only a
 * thread of that process can map anything there, and no other may unmap or move the range
 * meanwhile. So every thread of a `halting` process is brought to the carrier, whatever its call is
 * doing, and halted: its notification is left unanswered. One of them is then told to replace a
 * mapping, as often as the host's list shows one.
 *
 * A guest that ignores this keeps only its own sandbox's writer waiting.
 */
#pragma once

#include "sentry/platform/host.h"

/* For process_hooks. 0 once no shared mapping is the host's; otherwise -errno, or parks the call.
 */
MUST_CHECK int remap_to_copy(struct dentry *dentry);

/* For a carrier from a `halting` process. True if it has been dealt with, and will be issued again.
 */
bool remap_intercept(struct host_thread *host, uint64_t notification);
