/* Preprocessed. The stub is not relocated: the filter knows the gate by its address. */
#include "arch/layout.h"

ENTRY(_start)

PHDRS {
    text PT_LOAD FLAGS(5);
    data PT_LOAD FLAGS(6);
    stack PT_GNU_STACK FLAGS(6);
}

SECTIONS {
    . = GATE_BASE;
    .gate : { *(.gate) } :text
    ASSERT(. <= GATE_BASE + GATE_BYTES, "the gate is one page")

    . = GATE_BASE + GATE_BYTES;
    .text : { *(.text .text.*) } :text
    .rodata : { *(.rodata .rodata.* .data.rel.ro .data.rel.ro.* .got .got.plt) } :text

    . = ALIGN(4096);
    .data : { *(.data .data.*) } :data
    .bss : { *(.bss .bss.*) } :data
    ASSERT(. <= STUB_BASE + STUB_BYTES, "the stub has outgrown its place")

    /DISCARD/ : { *(.note.* .eh_frame .comment) }
}
