/* git's linked worktrees. */
#pragma once

/* If `directory` is a linked worktree, and its repository agrees: that one's directory. Or NULL. */
const char *git_common_directory(const char *directory);
