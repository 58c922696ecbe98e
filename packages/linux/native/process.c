// Signalling processes and learning how they ended.
#include "addon.h"

#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

// P_PIDFD, which older C libraries do not name.
#define BY_PIDFD 3
#define ORPHANS (WEXITED | WNOHANG | __WNOTHREAD)

static double milliseconds(struct timeval time) { return (double)time.tv_sec * 1e3 + (double)time.tv_usec / 1e3; }

EXPORT(reap) {
  call_t call = call_begin(env, info);
  int pidfd = arg_fd(&call);
  if (!call.ok) return NULL;
  siginfo_t status = {0};
  struct rusage usage;
  // Only the raw call also returns the usage.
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

// kill would also find a thread. tgkill finds one only under the pid of its process.
EXPORT(isProcess) {
  call_t call = call_begin(env, info);
  int64_t pid = arg_integer(&call, 1, INT32_MAX);
  return call.ok ? js_number(env, syscall(SYS_tgkill, pid, pid, 0) == 0 || errno != ESRCH) : NULL;
}

EXPORT(adoptOrphans) {
  (void)info;
  return js_result(env, prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0));
}

EXPORT(isOrphan) {
  call_t call = call_begin(env, info);
  id_t pid = (id_t)arg_integer(&call, 0, INT32_MAX);
  siginfo_t status;
  return call.ok ? js_number(env, waitid(pid ? P_PID : P_ALL, pid, &status, ORPHANS | WNOWAIT) == 0) : NULL;
}

// /proc/self/task/*/children would say the same, but many microVM kernels are built without it.
EXPORT(listOrphans) {
  (void)info;
  napi_value pids;
  siginfo_t status;
  if (napi_create_array(env, &pids) != napi_ok) return NULL;
  if (waitid(P_ALL, 0, &status, ORPHANS | WNOWAIT) < 0) return pids;
  DIR *proc = opendir("/proc");
  if (!proc) return js_result(env, -1);
  uint32_t count = 0;
  for (struct dirent *entry; (entry = readdir(proc));) {
    int pid = atoi(entry->d_name);
    if (pid > 0 && waitid(P_PID, (id_t)pid, &status, ORPHANS | WNOWAIT) == 0) {
      napi_set_element(env, pids, count++, js_number(env, pid));
    }
  }
  closedir(proc);
  return pids;
}

EXPORT(reapOrphan) {
  (void)info;
  siginfo_t status = {0};
  return js_number(env, waitid(P_ALL, 0, &status, ORPHANS) < 0 ? 0 : status.si_pid);
}
