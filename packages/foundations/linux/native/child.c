// Creates a process the way vfork does: until execve, the child shares the agent's memory and the calling thread
// sleeps. The cost of a start therefore does not grow with the agent's memory. In return, the child may make only raw
// system calls. libc's setuid, for example, would signal every thread of the agent.
#include "child.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/sched.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#define STACK_BYTES (32 * 1024)
#define LAST_SIGNAL 64
#define DEFAULT_OPEN_FILES 65536
#define IOPRIO_WHO_PROCESS 1

static _Noreturn void fail(child_t *child, enum step step, int error) {
  child->progress->step = step;
  child->progress->error = error;
  for (;;) syscall(SYS_exit_group, 127);
}

static long check(child_t *child, enum step step, long result) {
  if (result < 0) fail(child, step, errno);
  return result;
}

static void set_descriptors(child_t *child) {
  for (int fd = 0; fd < 3; fd++) {
    long source = child->stdio[fd];
    if (source < 0) source = check(child, STEP_PROGRAM, syscall(SYS_openat, AT_FDCWD, "/dev/null", O_RDWR));
    check(child, STEP_PROGRAM, syscall(SYS_dup3, source, fd, 0));
  }
  // The other descriptors are closed early, so that a start that hangs does not hold another execution's pipe open. If
  // a seccomp filter refuses close_range, execve still closes them all, since they are close-on-exec.
  syscall(SYS_close_range, 3, ~0U, 0);
  if (child->flags & FLAG_TERMINAL) check(child, STEP_TERMINAL, syscall(SYS_ioctl, 0, TIOCSCTTY, 0));
}

// Resets the priorities and limits that the child inherited from the agent. Errors are ignored: giving up a privilege
// always succeeds, and failing to gain one is no reason to refuse the start.
static void reset_inherited_settings(child_t *child) {
  const int priority = 0;
  syscall(SYS_sched_setscheduler, 0, SCHED_OTHER, &priority);
  syscall(SYS_setpriority, PRIO_PROCESS, 0, 0);
  syscall(SYS_ioprio_set, IOPRIO_WHO_PROCESS, 0, 0);
  syscall(SYS_umask, 022);

  // Node raises its own soft limit to the hard one, which can be a billion. Some programs close every possible
  // descriptor as they start, or keep a table of that size.
  uint64_t files[2];
  if (syscall(SYS_prlimit64, 0, RLIMIT_NOFILE, NULL, files) == 0) {
    files[0] = files[1] < DEFAULT_OPEN_FILES ? files[1] : DEFAULT_OPEN_FILES;
    syscall(SYS_prlimit64, 0, RLIMIT_NOFILE, files, NULL);
  }

  // The kernel applies a new OOM score to every process that shares the memory, unless the writer is a vfork child. So
  // this write does not affect the agent.
  if (child->flags & FLAG_RESET_OOM_SCORE) {
    long fd = syscall(SYS_openat, AT_FDCWD, "/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC);
    if (fd >= 0) syscall(SYS_write, fd, "0", 1);
  }
}

static void become_user(child_t *child) {
  const uint32_t *ids = child->credentials;
  check(child, STEP_USER, syscall(SYS_setgroups, child->credential_count - 2, ids + 2));
  check(child, STEP_USER, syscall(SYS_setresgid, ids[1], ids[1], ids[1]));
  check(child, STEP_USER, syscall(SYS_setresuid, ids[0], ids[0], ids[0]));
}

// Whether a file that execve refused can be run as a shell script. A binary for another architecture must not be. Like
// a shell, this looks for a NUL in the first line.
static bool is_text(const char *path) {
  char head[128];
  long fd = syscall(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC);
  long length = fd < 0 ? -1 : syscall(SYS_read, fd, head, sizeof head);
  for (long i = 0; i < length && head[i] != '\n'; i++) {
    if (head[i] == '\0') return false;
  }
  return length >= 0;
}

// Tries each path in turn, as execvp does. A path that is missing or denied is skipped. If no path works, the first
// denial is the error that is reported.
static _Noreturn void run_program(child_t *child) {
  int error = ENOENT;
  for (int i = 0; child->paths[i]; i++) {
    char *path = child->paths[i];
    syscall(SYS_execve, path, child->argv, child->envp);
    int reason = errno;
    if (reason == ENOEXEC && is_text(path)) {
      child->argv[-1] = "/bin/sh";
      child->argv[0] = path;
      syscall(SYS_execve, "/bin/sh", child->argv - 1, child->envp);
    }
    bool missing = reason == ENOENT || reason == ENOTDIR;
    bool only = i == 0 && !child->paths[1];
    if (missing && !only) continue;
    if (reason == EACCES && error == EACCES) continue;
    error = reason;
    child->progress->path_index = i;
    if (reason != EACCES) break;
  }
  fail(child, STEP_PROGRAM, error);
}

static int child_main(void *argument) {
  child_t *child = argument;
  // All zeros is SIG_DFL in the kernel's struct sigaction, and the empty set as a mask.
  const uint64_t zeros[4] = {0};
  for (int number = 1; number <= LAST_SIGNAL; number++) syscall(SYS_rt_sigaction, number, zeros, NULL, 8);

  check(child, STEP_PROGRAM, syscall(SYS_setsid));
  set_descriptors(child);
  reset_inherited_settings(child);
  for (size_t i = 0; i < child->rlimit_count; i += 3) {
    check(child, STEP_LIMITS, syscall(SYS_prlimit64, 0, child->rlimits[i], child->rlimits + i + 1, NULL));
  }
  if (child->credential_count) become_user(child);
  check(child, STEP_CWD, syscall(SYS_chdir, child->cwd));
  syscall(SYS_rt_sigprocmask, SIG_SETMASK, zeros, NULL, 8);
  child->progress->error = 0;
  run_program(child);
}

// Only clone3 can start a process inside a cgroup. Moving the process afterwards waits for milliseconds on a global
// lock. The call is made in assembly, because libc has no wrapper for it, and a C function cannot return on the child's
// new, empty stack.
static long clone3_and_run(struct clone_args *args, child_t *child) {
#if defined(__x86_64__)
  long result = SYS_clone3;
  __asm__ volatile("syscall\n test %%rax, %%rax\n jnz 1f\n mov %%rdx, %%rdi\n call *%%rbx\n 1:"
                   : "+a"(result)
                   : "D"(args), "S"(sizeof *args), "d"(child), "b"(child_main)
                   : "rcx", "r11", "memory", "cc");
#elif defined(__aarch64__)
  register long result __asm__("x0") = (long)args;
  register long size __asm__("x1") = sizeof *args;
  register long number __asm__("x8") = SYS_clone3;
  __asm__ volatile("svc #0\n cbnz x0, 1f\n mov x0, %3\n blr %4\n 1:"
                   : "+&r"(result)
                   : "r"(size), "r"(number), "r"(child), "r"(child_main)
                   : "x30", "memory", "cc");
#else
#error "guestwire supports x86-64 and arm64"
#endif
  long pid = result;
  if (pid < 0) errno = (int)-pid;
  return pid < 0 ? -1 : pid;
}

int child_start(child_t *child) {
  _Alignas(16) char stack[STACK_BYTES];
  // For a sibling, the kernel stores the pid in shared memory before the child first runs. If this process is killed,
  // the next serving process reads the pid there to learn whether the child was created.
  const int flags = CLONE_VM | CLONE_VFORK | (child->sibling ? CLONE_PARENT | CLONE_PARENT_SETTID : CLONE_PIDFD);
  int *handle = child->sibling ? (int *)&child->progress->pid : &child->pidfd;
  // This value remains if the child is killed before it reaches execve.
  child->progress->error = ECANCELED;
  long pid;
  if (child->cgroup < 0) {
    // Container runtimes often refuse clone3.
    pid = clone(child_main, stack + sizeof stack, flags | SIGCHLD, child, handle);
  } else {
    struct clone_args args = {
        .flags = flags | CLONE_INTO_CGROUP,
        .pidfd = child->sibling ? 0 : (uintptr_t)handle,
        .parent_tid = child->sibling ? (uintptr_t)handle : 0,
        // With CLONE_PARENT the child inherits this process's exit signal, and clone3 refuses any other value than 0.
        .exit_signal = child->sibling ? 0 : SIGCHLD,
        .stack = (uintptr_t)stack,
        .stack_size = sizeof stack,
        .cgroup = (uint64_t)child->cgroup,
    };
    pid = clone3_and_run(&args, child);
  }
  if (pid < 0) child->progress->error = errno;
  return (int)pid;
}
