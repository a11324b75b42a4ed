/* Ways to pass for another process or thread, or to upset the sentry's records of them. */
#pragma once

/* Returns how often the named trick worked, as far as the guest can tell. */
int impostor_try(const char *trick);
