// @generated from packages/foundations/linux/native/shared.h, which explains each name, by "npm run generate".
export const FLAG_TERMINAL = 1 as const;
export const FLAG_RESET_OOM_SCORE = 2 as const;
export const MAX_DESCRIPTORS = 253 as const;
export const FILE_STEPS = [
  "openat",
  "close",
  "read",
  "lseek",
  "pwrite64",
  "fsync",
  "statx",
  "fstatfs",
  "faccessat2",
  "getdents64",
  "mkdirat",
  "symlinkat",
  "readlinkat",
  "linkat",
  "renameat2",
  "unlinkat",
  "fchmod",
  "fchmodat",
  "fchownat",
  "utimensat",
  "sendfile",
  "ftruncate",
  "fallocate",
  "mknodat",
  "llistxattr",
  "flistxattr",
  "lgetxattr",
  "fgetxattr",
  "fsetxattr",
  "fremovexattr",
  "bind",
  "listen",
  "connect",
  "KEEP_RESULT",
  "MARK",
  "REQUIRE_RESULT",
  "REQUIRE_SAME",
  "LINK_OPEN_FILE",
  "openat2",
  "fcntl",
  "inotify_init1",
  "inotify_add_watch",
  "inotify_rm_watch"
] as const;
export const MAX_ROWS = 1024 as const;
export const OPENED = -1000 as const;
export const STEP = {
  "program": 0,
  "cwd": 1,
  "user": 2,
  "limits": 3,
  "terminal": 4
} as const;
export const PROGRESS_FIELD = {
  "pid": 0,
  "error": 1,
  "step": 2,
  "pathIndex": 3
} as const;
