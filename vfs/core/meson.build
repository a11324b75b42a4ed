kernel_sources += files('async.c', 'attributes.c', 'caller.c', 'dentry.c', 'dnotify.c',
  'event_file.c', 'fd_table.c', 'file.c', 'file_lease.c', 'freeze.c', 'inode.c', 'inotify.c', 'ioctl.c',
  'lease.c', 'lock.c', 'mount.c', 'names.c', 'open.c', 'pace.c', 'path.c', 'version.c', 'xattr.c')
