#include "loader/program/program.h"

#include <errno.h>
#include <limits.h>
#include <sys/mman.h>

#include "arch/layout.h"
#include "base/heap.h"
#include "base/random.h"
#include "loader/elf/elf.h"
#include "loader/elf/script.h"
#include "vfs/core/path.h"

#define SCRIPT_DEPTH_MAX 5
#define BRK_RANDOM_BYTES (32 * MIB)
#define LOWEST_ADDRESS   (64 * KIB)
/* With its alignment, a movable object is at most this long, so it never reaches its neighbour. */
#define MOVABLE_BYTES_MAX (64 * GIB)
/* Above what we place, and below where the host puts the vDSO. */
#define HIGH_FIXED_START (GUEST_INTERP_BASE + GUEST_RANDOM_BYTES + MOVABLE_BYTES_MAX)
#define HIGH_FIXED_END   0x7e0000000000

_Static_assert(2 * (2 * ELF_LOAD_MAX) <= PROGRAM_SEGMENT_MAX, "two objects, two segments a load");
_Static_assert(GUEST_PIE_BASE + GUEST_RANDOM_BYTES + MOVABLE_BYTES_MAX + 16 * GIB < GUEST_STACK_TOP,
               "a program stays clear of its stack");

/* A file with its first bytes, which nearly always hold everything that exec needs to read. */
struct object {
    struct file *file; /* borrowed */
    uint8_t bytes[1024];
    struct cursor head; /* over those that it has */
    struct elf elf;
    uint64_t bias; /* added to the file's addresses */
};

static int object_open(struct object *object, struct path found, struct file **file)
{
    int error = dentry_open_exec(found, file);
    if (error)
        return error;
    struct io to = io_local(object->bytes, sizeof object->bytes);
    long len = file_read(*file, &to, &(off_t){0});
    object->file = *file;
    object->head = cursor_over(object->bytes, (size_t)MAX(len, 0));
    return (int)MIN(len, 0);
}

static int object_open_path(struct object *object, const char *path, struct file **file)
{
    AUTO_PATH struct path found = {0};
    if (!path[0])
        return -EACCES; /* Linux takes this for the working directory */
    int error = path_lookup(FROM_CWD, path, 0, &found);
    return error ? error : object_open(object, found, file);
}

static int object_read(const struct object *object, void *buffer, size_t len, uint64_t offset)
{
    struct cursor held = cursor_slice(object->head, offset, len);
    if (cursor_copy(&held, buffer, len))
        return 0;
    struct io to = io_local(buffer, len);
    long got = offset > INT64_MAX - len ? -EINVAL : file_read(object->file, &to, &(off_t){offset});
    if (got < 0)
        return (int)got;
    return (size_t)got == len ? 0 : -EIO;
}

static int object_parse(struct object *object)
{
    struct elf *elf = &object->elf;
    if (!elf_parse_header(elf, object->head))
        return -ENOEXEC;
    size_t len = elf_table_bytes(elf);
    AUTO_FREE void *table = heap_alloc(len);
    if (!table)
        return -ENOMEM;
    uint64_t file_size = (uint64_t)file_inode(object->file)->size;
    if (object_read(object, table, len, elf->header.e_phoff) < 0 ||
        !elf_parse_table(elf, cursor_over(table, len), file_size))
        return -ENOEXEC;
    return 0;
}

static uint64_t random_pages(uint64_t bytes, bool randomize)
{
    return randomize ? page_down(random_u64() % bytes) : 0;
}

/* Chooses the bias. Nothing else is ever placed just below `base`, so trampolines have room. */
static bool object_place(struct object *object, uint64_t base, bool randomize)
{
    const struct elf *elf = &object->elf;
    if (elf->header.e_type == ET_EXEC) {
        object->bias = 0;
        return (elf->low >= LOWEST_ADDRESS && elf->high <= STUB_BASE) ||
               (elf->low >= HIGH_FIXED_START && elf->high <= HIGH_FIXED_END);
    }
    if (elf->high - elf->low + elf->alignment > MOVABLE_BYTES_MAX)
        return false;
    base += random_pages(GUEST_RANDOM_BYTES, randomize);
    object->bias = align_up(base - elf->low, elf->alignment);
    return true;
}

static uint64_t object_entry(const struct object *object)
{
    return object->bias + object->elf.header.e_entry;
}

static bool objects_overlap(const struct object *a, const struct object *b)
{
    return a->bias + a->elf.low < b->bias + b->elf.high &&
           b->bias + b->elf.low < a->bias + a->elf.high;
}

static void plan_load(struct program *program, const struct object *object, const Elf64_Phdr *load)
{
    int prot = (load->p_flags & PF_R ? PROT_READ : 0) | (load->p_flags & PF_W ? PROT_WRITE : 0) |
               (load->p_flags & PF_X ? PROT_EXEC : 0);
    uint64_t start = object->bias + load->p_vaddr;
    uint64_t data_end = start + load->p_filesz;
    uint64_t next = page_down(start), end = page_up(start + load->p_memsz);

    if (load->p_filesz > 0) {
        bool clear_tail =
            load->p_memsz > load->p_filesz && (prot & PROT_WRITE) && data_end % PAGE_BYTES != 0;
        program->segments[program->segment_count++] = (struct segment){
            .file = object->file,
            .address = next,
            .len = page_up(data_end) - next,
            .offset = page_down(load->p_offset),
            .zero_from = clear_tail ? data_end : 0,
            .prot = prot,
        };
        next = page_up(data_end);
    }
    if (next < end) {
        /* Linux makes these pages writable whatever the header says. */
        program->segments[program->segment_count++] = (struct segment){
            .address = next,
            .len = end - next,
            .prot = prot | PROT_READ | PROT_WRITE,
        };
    }
}

static int plan_object(struct program *program, struct object *object, uint64_t base,
                       bool randomize)
{
    if (!object_place(object, base, randomize) || object_entry(object) >= ELF_ADDRESS_END)
        return -ENOEXEC;
    for (size_t i = 0; i < object->elf.load_count; i++)
        plan_load(program, object, &object->elf.loads[i]);
    program->start = object_entry(object);
    return 0;
}

static int plan_interpreter(struct program *program, const struct object *executable,
                            bool randomize)
{
    char path[PATH_MAX];
    const Elf64_Phdr *request = &executable->elf.interpreter;
    if (request->p_filesz < 2 || request->p_filesz > sizeof path)
        return -ENOEXEC;
    int error = object_read(executable, path, request->p_filesz, request->p_offset);
    if (error)
        return error;
    if (path[request->p_filesz - 1] != '\0')
        return -ENOEXEC;

    struct object interpreter;
    error = object_open_path(&interpreter, path, &program->interpreter);
    if (error)
        return error;
    if (interpreter.head.len < sizeof(Elf64_Ehdr))
        return -EIO;
    error = object_parse(&interpreter)
                ?: plan_object(program, &interpreter, GUEST_INTERP_BASE, randomize);
    if (error)
        return error == -ENOEXEC ? -ELIBBAD : error;
    program->interpreter_base = interpreter.bias;
    return objects_overlap(executable, &interpreter) ? -ELIBBAD : 0;
}

static void describe(struct program *program, const struct object *executable, bool randomize)
{
    const struct elf *elf = &executable->elf;
    program->entry = object_entry(executable);
    program->phdr = executable->bias + elf->table_address;
    program->phnum = elf->header.e_phnum;
    program->executable_stack = elf->executable_stack;
    program->brk = executable->bias + elf->high + random_pages(BRK_RANDOM_BYTES, randomize);

    for (size_t i = 0; i < elf->load_count; i++) {
        if (!(elf->loads[i].p_flags & PF_X))
            continue;
        uint64_t start = executable->bias + elf->loads[i].p_vaddr;
        program->code_start = program->code_start ? MIN(program->code_start, start) : start;
        program->code_end = MAX(program->code_end, start + elf->loads[i].p_filesz);
    }
}

/* Replaces argv[0] with the interpreter, its argument and the script's name. */
static int splice_arguments(struct text *argv, const struct script *script, const char *name)
{
    size_t dropped = argv->len ? strlen(argv->data) + 1 : 0;
    struct text spliced = {0};

    text_append_string(&spliced, script->interpreter);
    if (script->has_argument)
        text_append_string(&spliced, script->argument);
    text_append_string(&spliced, name);
    if (dropped)
        text_append(&spliced, argv->data + dropped, argv->len - dropped);
    text_release(argv);
    *argv = spliced;
    return spliced.failed ? -ENOMEM : 0;
}

/* Leaves `object` at the first file in the chain that is not a script. */
static int follow_scripts(struct program *program, struct object *object, const char *name,
                          struct text *argv)
{
    struct script script;
    for (int depth = 1; script_parse(&script, object->head); depth++) {
        if (!name)
            return -ENOENT;
        int error = splice_arguments(argv, &script, name);
        if (error)
            return error;
        name = argv->data;
        file_put(TAKE(program->file));
        error = object_open_path(object, name, &program->file);
        if (error)
            return error;
        if (depth > SCRIPT_DEPTH_MAX)
            return -ELOOP;
    }
    return 0;
}

int program_load(struct program *program, struct path found, const char *name, struct text *argv,
                 bool randomize)
{
    *program = (struct program){0};
    struct object executable;
    int error = object_open(&executable, found, &program->file) ?: follow_scripts(program, &executable, name, argv) ?: object_parse(&executable) ?: plan_object(program, &executable, GUEST_PIE_BASE, randomize);
    if (!error && executable.elf.interpreter.p_type == PT_INTERP)
        error = plan_interpreter(program, &executable, randomize);
    if (!error)
        describe(program, &executable, randomize);
    return error;
}

void program_release(struct program *program)
{
    file_put(TAKE(program->file));
    file_put(TAKE(program->interpreter));
}
