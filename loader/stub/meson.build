# The stub runs inside every guest, so it has no libc, no TLS and no use of the FPU.
stub_script = custom_target(input: 'stub.ld', output: 'stub.lds', depfile: 'stub.lds.d',
  command: [cc.cmd_array(), '-E', '-P', '-x', 'c', '-I', meson.project_source_root(),
    '-MD', '-MF', '@DEPFILE@', '-MT', '@OUTPUT@', '@INPUT@', '-o', '@OUTPUT@'])

stub_sources += files('break.c', 'call.c', 'clone.c', 'fast.c', 'futex.c', 'journal.c', 'lease.c',
  'memo.c', 'orders.c', 'ring_lease.c', 'robust.c', 'signal.c', 'syscall.c', 'zygote.c')
stub_c_args = ['-ffreestanding', '-fvisibility=hidden', '-mgeneral-regs-only',
  '-fno-stack-protector', '-fcf-protection=none', '-fno-asynchronous-unwind-tables']
stub_link_args = ['-nostdlib', '-static', '-no-pie', '-Wl,--build-id=none',
  '-Wl,-T,' + stub_script.full_path()]
