// `refuse-call NAME PROGRAM ARG...` runs a program as if the kernel lacked one system call.
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#define CALL(name) {#name, SYS_##name}

static const struct {
  const char *name;
  unsigned number;
} CALLS[] = {CALL(clone3),     CALL(faccessat2),        CALL(memfd_create), CALL(pidfd_open),
             CALL(socketpair), CALL(pidfd_send_signal), CALL(renameat2)};

static int refuse(unsigned number) {
  struct sock_filter steps[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 1),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | ENOSYS),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
  };
  struct sock_fprog filter = {sizeof steps / sizeof *steps, steps};
  return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 ? -1 : prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter);
}

int main(int count, char **args) {
  for (size_t i = 0; count > 2 && i < sizeof CALLS / sizeof *CALLS; i++) {
    if (strcmp(CALLS[i].name, args[1]) == 0 && refuse(CALLS[i].number) == 0) execvp(args[2], args + 2);
  }
  return 126;
}
