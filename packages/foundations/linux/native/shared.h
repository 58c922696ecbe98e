// The numbers and layouts on which the addon and its TypeScript side must agree. `npm run generate` copies them to
// src/gen/addon.ts.
#ifndef GUESTWIRE_SHARED_H
#define GUESTWIRE_SHARED_H

// The step at which a start failed.
enum step { STEP_PROGRAM, STEP_CWD, STEP_USER, STEP_LIMITS, STEP_TERMINAL };

// The bits of spawn's `flags`.
#define FLAG_TERMINAL 1
#define FLAG_RESET_OOM_SCORE 2

// How far a start has got. The kernel writes the pid, and the child writes the rest through the memory that it shares
// with the agent. The agent keeps this struct in memory that survives an upgrade, so its layout must not change.
typedef struct {
  volatile int pid;
  volatile int error; // ECANCELED until the child is about to run its program
  volatile int step;
  volatile int path_index;
} progress_t;

// The most file descriptors that Linux passes in one message.
#define MAX_DESCRIPTORS 253

// The steps that a job of fileCalls can take. JavaScript names a step by its index in this list. A CALL is one system
// call, and a HELPER is a case of `take_step` in file-calls.c.
#define FILE_STEPS(CALL, HELPER)                                                                                  \
  CALL(openat) CALL(close) CALL(read) CALL(lseek) CALL(pwrite64) CALL(fsync) CALL(statx) CALL(fstatfs)            \
  CALL(faccessat2) CALL(getdents64) CALL(mkdirat) CALL(symlinkat) CALL(readlinkat) CALL(linkat) CALL(renameat2)   \
  CALL(unlinkat) CALL(fchmod) CALL(fchmodat) CALL(fchownat) CALL(utimensat) CALL(sendfile) CALL(ftruncate)        \
  CALL(fallocate) CALL(mknodat) CALL(llistxattr) CALL(flistxattr) CALL(lgetxattr) CALL(fgetxattr) CALL(fsetxattr) \
  CALL(fremovexattr) CALL(bind) CALL(listen) CALL(connect)                                                        \
  HELPER(KEEP_RESULT) HELPER(MARK) HELPER(REQUIRE_RESULT) HELPER(REQUIRE_SAME) HELPER(LINK_OPEN_FILE)             \
  CALL(openat2) CALL(fcntl) CALL(inotify_init1) CALL(inotify_add_watch) CALL(inotify_rm_watch)

// The most rows that a table job may have.
#define MAX_ROWS 1024
// As the first argument of a step in a table job, this stands for the descriptor that the row has opened.
#define OPENED (-1000)

#endif
