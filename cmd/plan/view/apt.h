/* The files of the host's apt that may hold a credential: its settings, sources and lists. */
#pragma once

#include "cmd/plan/view/sudo.h"

/* Adds as much of them as is safe to show. */
void view_add_apt(struct view *view, const struct options *options);
