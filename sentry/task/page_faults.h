/*
 * Keeping count of the pages that guests allocate by touching the holes of mapped files.
 *
 * The host serves those faults unannounced. The warden's samples hold them to --memory. For --disk
 * and a tmpfs's size the sentry counts a memfd's blocks: before it gives out room, and whenever the
 * faults could first have used up what is left. Past the limit, a process dies of SIGBUS, as it
 * would on a full file system.
 */
#pragma once

void page_faults_init(void);
