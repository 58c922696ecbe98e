// Signalling processes and learning how they ended.
#include "addon.h"

#include <errno.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

// P_PIDFD, which older C libraries do not name.
#define BY_PIDFD 3

static double milliseconds(struct timeval time) { return (double)time.tv_sec * 1e3 + (double)time.tv_usec / 1e3; }

EXPORT(reap) {
  call_t call = call_begin(env, info);
  int pidfd = arg_fd(&call);
  if (!call.ok) return NULL;
  siginfo_t status = {0};
  struct rusage usage;
  // libc's waitid does not return the resource usage, and the raw system call does.
  long result = syscall(SYS_waitid, BY_PIDFD, pidfd, &status, WEXITED | WNOHANG, &usage);
  if (result < 0 || status.si_pid == 0) return js_result(env, result);
  double ending[] = {status.si_code, status.si_status, milliseconds(usage.ru_utime), milliseconds(usage.ru_stime)};
  return js_numbers(env, ending, 4);
}

EXPORT(pidfdOpen) {
  call_t call = call_begin(env, info);
  int64_t pid = arg_integer(&call, 1, INT32_MAX);
  return call.ok ? js_result(env, syscall(SYS_pidfd_open, pid, 0)) : NULL;
}

EXPORT(pidfdSignal) {
  call_t call = call_begin(env, info);
  int pidfd = arg_fd(&call);
  int64_t number = arg_integer(&call, 0, 64);
  return call.ok ? js_result(env, syscall(SYS_pidfd_send_signal, pidfd, number, NULL, 0)) : NULL;
}

// kill(pid, 0) would also succeed for the id of a thread. tgkill(pid, pid, 0) succeeds only for a process's main
// thread.
EXPORT(isProcess) {
  call_t call = call_begin(env, info);
  int64_t pid = arg_integer(&call, 1, INT32_MAX);
  return call.ok ? js_number(env, syscall(SYS_tgkill, pid, pid, 0) == 0 || errno != ESRCH) : NULL;
}
