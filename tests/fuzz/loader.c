/* The loader, given any file to execute: a plan never maps over cordon or outside user space. */
#include <fcntl.h>
#include <sys/mman.h>

#include "arch/layout.h"
#include "base/heap.h"
#include "loader/elf/elf.h"
#include "loader/program/program.h"
#include "tests/fuzz/fake_host.h"
#include "tests/fuzz/world.h"
#include "vfs/core/path.h"
#include "vfs/tree/tree.h"

static void enter_tree(void)
{
    static struct caller root;
    struct host_mount top = {.fd = open(getenv("FUZZ_ROOT") ?: "", O_PATH | O_DIRECTORY)};
    REQUIRE(mount_host("/", &top) == 0); /* ./dev fuzz makes that tree */
    root = (struct caller){.cred = cred_new(0, 0), .fs = heap_new(struct fs_context)};
    *root.fs = (struct fs_context){
        .refs = 1, .root = path_get(mount_root()), .cwd = path_get(mount_root())};
    caller = &root;
}

static struct path write_program(const uint8_t *data, size_t len)
{
    AUTO_FILE struct file *file = NULL;
    struct io from = io_local((void *)data, len);
    REQUIRE(path_open(FROM_CWD, "/input", O_CREAT | O_WRONLY, 0755, &file) == 0);
    REQUIRE(file_write(file, &from, NULL) == (long)len);
    return path_get(file_path(file));
}

static void check_segment(const struct segment *segment)
{
    uint64_t end = segment->address + segment->len;
    REQUIRE(segment->address % PAGE_BYTES == 0 && segment->offset % PAGE_BYTES == 0);
    REQUIRE(segment->address < end && end <= ELF_ADDRESS_END);
    REQUIRE(end <= STUB_BASE || segment->address >= CORDON_END);
    REQUIRE(!segment->zero_from ||
            (segment->zero_from - segment->address < segment->len && (segment->prot & PROT_WRITE)));
}

static void load(struct path found, uint8_t failure)
{
    struct text argv = {0}, envp = {0};
    struct stack_image stack = {.at.top = GUEST_STACK_TOP};
    struct program program;

    text_append_string(&argv, "input");
    world_allow_failures();
    world_fail_after(failure % 16, failure >= 0xf0);
    if (program_load(&program, found, "/input", &argv, false) == 0) {
        REQUIRE(program.segment_count <= PROGRAM_SEGMENT_MAX && program.start < ELF_ADDRESS_END);
        for (size_t i = 0; i < program.segment_count; i++)
            check_segment(&program.segments[i]);
        if (stack_build(&stack, &program, &argv, &envp, "/input", &(struct cred){0}) == 0) {
            REQUIRE(stack.at.sp % 16 == 0 && stack.at.sp < stack.at.auxv_start &&
                    stack.at.env_end < GUEST_STACK_TOP);
            heap_free(stack.data);
        }
    }
    program_release(&program);
    heap_free(argv.data);
}

/* The last byte also says which allocation fails, if it is 0xf0 or more. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t len)
{
    if (!len)
        return 0;
    world_begin();
    REQUIRE(fake_boot((struct kernel_settings){.cpus = 1}));
    enter_tree();
    struct path found = write_program(data, len);
    load(found, data[len - 1]);
    path_put(&found);
    fake_halt();
    return 0;
}
