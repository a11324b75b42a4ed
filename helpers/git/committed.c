/*
 * cordon-git committed SHARE...: answers questions about what HEAD has (abi/warden/hidden.h).
 *
 * The questions may come from a broken sentry, and the repository from a stranger, whose links and
 * alternates may lead anywhere. So objects are read only from within the shares, even on a host
 * that has no Landlock to see to that.
 */
#include <fcntl.h>
#include <ftw.h>
#include <git2/sys/repository.h>

#include "abi/stored/change_set.h"
#include "abi/warden/hidden.h"
#include "base/landlock.h"
#include "helpers/git/jobs.h"

#define CPU_SECONDS      60
#define PATIENCE_SECONDS 10

static char **shares;
static bool has_landlock;

/* The last that was asked about. */
static git_repository *repository;
static char working_tree[COMMITTED_QUESTION_MAX];

static bool is_shared(const char *path)
{
    char real[PATH_MAX];

    if (!realpath(path, real))
        return false;
    for (char **share = shares; *share; share++)
        if (path_is_within(real, *share) || strcmp(*share, "/") == 0)
            return true;
    return false;
}

static int is_link(const char *path, const struct stat *st, int type, struct FTW *place)
{
    return type == FTW_SL;
}

/* Its own objects, without the alternates that libgit2 would add. */
static bool use_own_objects(void)
{
    char objects[PATH_MAX];
    git_odb_backend *loose, *packs;
    git_odb *odb;

    if (snprintf(objects, sizeof objects, "%sobjects", git_repository_commondir(repository)) >=
            PATH_MAX ||
        !is_shared(objects) || nftw(objects, is_link, 8, FTW_PHYS) || git_odb_new(&odb))
        return false;

    bool done = !git_odb_backend_loose(&loose, objects, -1, 0, 0, 0) &&
                !git_odb_add_backend(odb, loose, 1) && !git_odb_backend_pack(&packs, objects) &&
                !git_odb_add_backend(odb, packs, 2) && !git_repository_set_odb(repository, odb);

    git_odb_free(odb);
    return done;
}

static bool open_repository(const char *tree)
{
    char directory[COMMITTED_QUESTION_MAX + sizeof "/.git"];

    if (repository && strcmp(tree, working_tree) == 0)
        return true;
    git_repository_free(TAKE(repository));
    (void)snprintf(working_tree, sizeof working_tree, "%s", tree);
    (void)snprintf(directory, sizeof directory, "%s/.git", tree);
    if (!is_shared(directory))
        return false;
    /* The second way reads no configuration, which may include a file that is out of reach. */
    if (git_repository_open_ext(&repository, directory, GIT_REPOSITORY_OPEN_NO_SEARCH, NULL) &&
        git_repository_open_bare(&repository, directory))
        return false;
    if (!has_landlock && !use_own_objects())
        git_repository_free(TAKE(repository));
    return repository;
}

static bool working_copy_is(const char *tree, const char *path, const char *bytes, size_t size)
{
    struct path_text whole = path_printf("%s/%s", tree, path);
    AUTO_CLOSE int fd = is_shared(whole.text)
                            ? open(whole.text, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC)
                            : -1;
    AUTO_BYTES char *actual = allocated(malloc(size + 1));
    struct stat st;

    return fd >= 0 && fstat(fd, &st) == 0 && S_ISREG(st.st_mode) &&
           pread(fd, actual, size + 1, 0) == (ssize_t)size && memcmp(actual, bytes, size) == 0;
}

static void answer(enum committed_kind kind, const char *bytes, size_t size, bool unchanged)
{
    struct committed_answer head = {kind, size, unchanged};

    if (size > COMMITTED_FILE_MAX)
        head = (struct committed_answer){.kind = COMMITTED_NOTHING};
    if (fwrite(&head, sizeof head, 1, stdout) != 1 ||
        fwrite(bytes, 1, head.size, stdout) != head.size || fflush(stdout))
        refuse("nobody is listening");
}

/* With the line endings that the attributes ask for, or git would take it to have changed. */
static void answer_with_blob(git_blob *blob, const char *tree, const char *path)
{
    git_buf filtered = {0};
    bool is_raw = git_blob_rawsize(blob) > COMMITTED_FILE_MAX ||
                  git_blob_filter(&filtered, blob, path, NULL) || !filtered.size;
    const char *bytes = is_raw ? git_blob_rawcontent(blob) : filtered.ptr;
    size_t size = is_raw ? git_blob_rawsize(blob) : filtered.size;

    answer(COMMITTED_FILE, bytes, size,
           size <= COMMITTED_FILE_MAX && working_copy_is(tree, path, bytes, size));
    git_buf_dispose(&filtered);
}

static void look_up(const char *tree, const char *path)
{
    git_object *head = NULL;
    git_tree_entry *entry = NULL;
    git_blob *blob = NULL;
    bool found = path_is_clean(path) && open_repository(tree) &&
                 !git_revparse_single(&head, repository, "HEAD^{tree}") &&
                 !git_tree_entry_bypath(&entry, (git_tree *)head, path);
    mode_t mode = found ? git_tree_entry_filemode(entry) : 0;
    bool is_directory = S_ISDIR(mode) || mode == GIT_FILEMODE_COMMIT;

    if (S_ISREG(mode) && !git_blob_lookup(&blob, repository, git_tree_entry_id(entry)))
        answer_with_blob(blob, tree, path);
    else
        answer(is_directory ? COMMITTED_DIRECTORY : COMMITTED_NOTHING, "", 0, false);
    git_blob_free(blob);
    git_tree_entry_free(entry);
    git_object_free(head);
}

static void update_index(const struct committed_question *question)
{
    struct bytes files[ARRAY_SIZE(question->index_sizes)];

    for (size_t i = 0; i < ARRAY_SIZE(files); i++) {
        size_t len = question->index_sizes[i];

        files[i] = (struct bytes){len <= COMMITTED_FILE_MAX ? calloc(1, len + 1) : NULL, len};
        if (!files[i].data || fread(files[i].data, 1, len, stdin) != len)
            refuse("the question is malformed");
    }

    struct bytes merged = index_update(files[0], files[1], files[2]);

    answer(merged.data ? COMMITTED_FILE : COMMITTED_NOTHING, merged.data ?: "", merged.len, false);
    free(merged.data);
    for (size_t i = 0; i < ARRAY_SIZE(files); i++)
        free(files[i].data);
}

/* Nothing is run or written, so it does not matter whose the repository is. */
static void configure(void)
{
    static const char *const extensions[] = {"worktreeconfig", "partialclone", "preciousobjects"};

    checked(git_libgit2_opts(GIT_OPT_SET_OWNER_VALIDATION, 0));
    checked(git_libgit2_opts(GIT_OPT_SET_EXTENSIONS, extensions, ARRAY_SIZE(extensions)));
    for (int level = GIT_CONFIG_LEVEL_SYSTEM; level <= GIT_CONFIG_LEVEL_GLOBAL; level++)
        checked(git_libgit2_opts(GIT_OPT_SET_SEARCH_PATH, level, ""));
}

void job_committed(char **args)
{
    struct committed_question question;
    char strings[COMMITTED_QUESTION_MAX];

    shares = args;
    has_landlock = landlock_abi();
    configure();
    index_prepare();
    /* A FIFO in the repository would stop it. The sentry does not wait for ever, but a commit
     * would. */
    if (lseek(STDIN_FILENO, 0, SEEK_CUR) >= 0)
        alarm(PATIENCE_SECONDS);
    must_be_confined(confine_to_reading((const char *const *)shares, CPU_SECONDS));
    while (fread(&question, sizeof question, 1, stdin) == 1) {
        if (!question.size) {
            update_index(&question);
            continue;
        }
        if (question.size > sizeof strings || fread(strings, question.size, 1, stdin) != 1 ||
            strings[question.size - 1] || strlen(strings) + 1 == question.size)
            refuse("the question is malformed");
        look_up(strings, strings + strlen(strings) + 1);
    }
}
