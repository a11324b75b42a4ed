/* What the warden says of the run and its shares, and the wall that follows from that. */
#include "helpers/commit/run/run.h"
#include "helpers/commit/share/broker.h"

struct run run;

static void add_intake(struct fields all, struct fields own)
{
    struct intake *intake = memset(&run.intakes[run.count++], 0, sizeof *intake);
    enum share_role role = fields_number(own, "role", 0);
    const char *path = fields_get(own, "path");

    intake->number = fields_number(own, "share", 0);
    intake->keeping = fields_number(own, "keeping", 0);
    intake->role = role;
    intake->prefix =
        role == ROLE_WORKSPACE ? "" : word_printf("%s/", role == ROLE_ROOT ? "" : path);
    intake->pipe = -1;
    intake->spool = SPOOL_EMPTY;
    intake->share = (struct share){.path = path,
                                   .guest_path = fields_get(own, "guest_path"),
                                   .in_step = intake->keeping == KEEP_IN_STEP,
                                   .is_home = fields_get(own, "turn"),
                                   .guarded = fields_number(own, "guarded", 0),
                                   .covered = words_in(own, "covered"),
                                   .git_directory = fields_get(own, "git_directory"),
                                   .root = -EBADF};
    share_take_options(&intake->share, all);
}

int setup_read(int fd)
{
    static struct text text;
    int error = read_whole(fd, SIZE_MAX, &text);
    struct fields all = fields_of(&text);

    if (error)
        return error;
    run.diff = fields_number(all, "diff", 0);
    run.commit = fields_number(all, "commit", 0);
    run.review = fields_number(all, "review", 0);
    run.is_live = fields_number(all, "live", 0);
    run.is_container = fields_number(all, "container", 0);
    run.save_changes = fields_get(all, "save");
    run.release = words_in(all, "release");
    run.standing = run.release.count;
    for (struct fields rest = all, own; fields_take_record(&rest, "share", &own);) {
        run.intakes = array_grow(run.intakes, run.count, sizeof *run.intakes);
        add_intake(all, own);
    }
    return fields_get(all, "turn") ? turns_open(fields_get(all, "turn")) : 0;
}

static bool may_be_written(const struct intake *intake)
{
    if (intake->role == ROLE_VOLUME)
        return intake->keeping == KEEP_AT_END || intake->keeping == KEEP_IN_STEP;
    return run.commit || run.review || run.is_live || intake->keeping == KEEP_IN_STEP;
}

int setup_confine(void)
{
    struct confinement wall = {.is_traceless = run.is_container, .keeps = run.save_changes};

    intakes_for_each(intake) {
        wall.shares = array_grow(wall.shares, wall.share_count, sizeof *wall.shares);
        wall.shares[wall.share_count++] =
            (struct grant){intake->share.root, may_be_written(intake)};
        wall.keeps |= may_be_written(intake) || intake->keeping == KEEP_IF_SMALL;
    }
    return broker_confine(&wall);
}

struct intake *intake_in_role(enum share_role role)
{
    intakes_for_each(intake)
        if (intake->role == role)
            return intake;
    return NULL;
}
