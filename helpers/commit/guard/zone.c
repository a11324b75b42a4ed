/*
 * A dot-named file is some tool's setting, and new tools come faster than a list can follow. So
 * such a name is held unless it is known to be inert, and to forget one here costs the user a
 * --release, never a break-in. Only names count: a guest could forge any mark in a directory.
 */
#include "helpers/commit/guard/zone.h"

#include <fnmatch.h>
#include <string.h>

#include "helpers/commit/guard/spelling.h"

// clang-format off
static const char *const inert_files[] = {
    /* lists and placeholders */
    ".*ignore", ".gitkeep", ".keep", ".empty", ".placeholder", ".nojekyll", ".mailmap",
    ".git-blame-ignore-revs",
    /* templates, which have to be copied before anything reads them */
    "*.example", "*.sample", "*.template", ".env*.dist",
    /* styles, in formats that can name no program */
    ".editorconfig", ".clang-format", ".rustfmt.toml", ".browserslistrc",
    /* what tools note down */
    ".coverage", ".coverage.*", ".eslintcache", ".stylelintcache", ".phpunit.result.cache",
    ".testmondata*", ".rspec_status", ".tsbuildinfo", ".buildinfo", ".last-run.json",
    ".ninja_deps", ".ninja_log", ".dirstamp", ".rustc_info.json", ".rustdoc_fingerprint.json",
    ".cargo*-lock", ".cargo-ok", ".cargo-checksum.json", ".cargo_vcs_info.json", ".DS_Store",
    ".zarray", ".zattrs", ".zgroup", "*.crc", ".NET*,Version=*.AssemblyAttributes.cs",
    /* locks and drafts */
    "*.lock", ".tmp*", "*.tmp", "*.tmp[-.]*", "*.part", "*.sw[nop]", "*~", ".goutputstream-*",
    "*[0-9][0-9][0-9][0-9][0-9][0-9]",
};

/* The directory's own name is inert. What is in it is judged as anywhere else. */
static const char *const caches[] = {
    ".cache", ".*_cache", ".*-cache", ".ccache", ".hypothesis", ".benchmarks", ".doctrees",
    ".ipynb_checkpoints", ".nyc_output", ".turbo", ".vite", ".astro", ".angular", ".docusaurus",
    ".gradle", ".kotlin", ".fingerprint", ".deps", ".libs", ".tmp",
};

/* Packages, and the builds that bundle them. */
static const char *const dependencies[] = {
    ".venv", ".venv[-_.0-9]*", ".env", ".tox", ".nox", ".eggs", "site-packages", "__pypackages__",
    "node_modules", "bower_components", ".pnpm-store", ".npm", ".next", ".nuxt", ".svelte-kit",
    "vendor/bundle", "vendor/[!.]*.*", ".dart_tool", ".stack-work",
};

/* Obeyed by whoever enters, opens or commits the directory, though the name has no dot. */
static const char *const obeyed[] = {
    "lefthook.y*ml", "lefthook.toml", "lefthook.json*", "lefthook-local.*", "prek.toml", "hk.pkl",
    "lint-staged.config.*", "commitlint.config.*", "opencode.json*", "crush.json",
    "*.code-workspace", "*.sublime-project", "_vimrc", "_exrc", "rust-toolchain",
    "rust-toolchain.toml", "sitecustomize.py", "usercustomize.py",
    "/AGENTS.md", "/CLAUDE.md", "/GEMINI.md",
    /* The first name may be that of the share, which is otherwise not judged. */
    ".config/*", ".local/bin", ".local/state", ".vscode/*", ".claude/settings*.json",
    ".claude/hooks", ".cursor/mcp.json", ".aws/config", ".kube/config",
};

/* Below the top, only in this case: docs/agents.md is a page like any other. */
static const char instructions[] = "@(AGENTS?(.override)|CLAUDE?(.local)|GEMINI).md";

/* Held even in a cache or among dependencies. */
static const char *const never_inert[] = {
    /* To change into the directory, or to open a file in it, is enough. */
    ".envrc", "mise.toml", "mise.*.toml", ".mise.toml", ".mise.*.toml", "mise/config*.toml",
    "mise/conf.d", ".dir-locals*.el", ".exrc", ".nvim.lua", ".nvimrc", ".gdbinit", ".lldbinit",
    ".vscode/tasks.json", ".claude/skills", ".mcp.json", ".hg/hgrc",
    /* Programs and settings that are kept among caches. */
    "node_modules/.hooks", ".gradle/init.*", ".gradle/gradle.properties", ".cache/cordon",
    ".cache/pre-commit", ".cache/*.*sh",
};
// clang-format on

static enum zone zone_as_spelled(enum zone parent, const struct shared_path *path,
                                 bool is_directory)
{
    const char *name = strrchr(path->text, '/') + 1;

    if (parent == ZONE_HELD || parent == ZONE_GIT)
        return parent;
    if (is_directory && strcmp(name, ".git") == 0)
        return ZONE_GIT;
    if (globs_match(GLOBS(never_inert), path))
        return ZONE_HELD;
    if (parent == ZONE_DEPENDENCIES)
        return parent;
    if (globs_match(GLOBS(obeyed), path) || fnmatch(instructions, name, FNM_EXTMATCH) == 0)
        return ZONE_HELD;
    if (is_directory && globs_match(GLOBS(dependencies), path))
        return ZONE_DEPENDENCIES;
    return *name != '.' || globs_match(is_directory ? GLOBS(caches) : GLOBS(inert_files), path)
               ? ZONE_PLAIN
               : ZONE_HELD;
}

enum zone zone_of(enum zone parent, const struct shared_path *path, bool is_directory)
{
    char text[2 * PATH_MAX];
    struct shared_path folded;

    if (parent == ZONE_PLAIN && is_short_name(strrchr(path->text, '/') + 1))
        return ZONE_HELD;
    if (spelling_fold(path, text, &folded) &&
        zone_as_spelled(parent, &folded, is_directory) == ZONE_HELD)
        return ZONE_HELD;
    return zone_as_spelled(parent, path, is_directory);
}

bool zone_leads_to_held(const struct shared_path *path)
{
    static const char *const ways[] = {"mise", ".vscode", ".claude", ".hg"};
    char text[2 * PATH_MAX];
    struct shared_path folded;

    return globs_match(GLOBS(ways), spelling_fold(path, text, &folded) ? &folded : path);
}
