// Reaps the keeper's children. Apart from the serving process, there are two kinds.
//
// A program is a process that the serving process started for an execution. The keeper reaps a program as soon as it
// exits, and keeps its wait status (its "ending") until the serving process has stored that and sends FORGET.
//
// An orphan is a process that the kernel reparented to the keeper. The keeper reaps an orphan only when the serving
// process asks, because the serving process follows parent links through /proc to find an execution's processes, and
// needs to see the zombies too.
#include <dirent.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "keeper.h"

#define PEEK (WEXITED | WNOHANG | WNOWAIT)
#define KILL_ALL_MS 5000

// The endings that the serving process has not told the keeper to forget. The list is bounded: it has at most one entry
// for each execution that the serving process has started and not finished.
ending_t *endings;
size_t ending_count, endings_sent;
static size_t ending_capacity;
// True from the moment an ORPHAN_ENDED event is queued until the serving process sends REAP_ORPHANS.
bool orphan_ended;

static double milliseconds(struct timeval time) { return (double)time.tv_sec * 1e3 + (double)time.tv_usec / 1e3; }

static bool is_child(pid_t pid, int flags) {
  siginfo_t status;
  return waitid(pid ? P_PID : P_ALL, (id_t)pid, &status, PEEK | flags) == 0;
}

// The kernel gives orphans to the main thread, while programs are children of the starter thread (see server.c). So a
// wait with __WNOTHREAD from the main thread sees only orphans. The pid 0 means any orphan.
bool is_orphan(pid_t pid) { return pid >= 0 && is_child(pid, __WNOTHREAD); }

static bool is_program(pid_t pid) { return pid > 0 && pid != server_pid && is_child(pid, 0) && !is_orphan(pid); }

// Returns false if the program has not ended, or if there is no memory to store its ending.
static bool reap_program(pid_t pid) {
  if (ending_count == ending_capacity) {
    ending_t *grown = realloc(endings, (2 * ending_capacity + 64) * sizeof *endings);
    if (!grown) return false;
    endings = grown;
    ending_capacity = 2 * ending_capacity + 64;
  }
  siginfo_t status = {0};
  struct rusage usage;
  // libc's waitid does not return the resource usage, and the raw system call does.
  if (syscall(SYS_waitid, P_PID, pid, &status, WEXITED | WNOHANG, &usage) < 0 || status.si_pid == 0) return false;
  endings[ending_count++] = (ending_t){
      .kind = ENDED,
      .pid = pid,
      .code = status.si_code,
      .status = status.si_status,
      .user_ms = milliseconds(usage.ru_utime),
      .system_ms = milliseconds(usage.ru_stime),
      .at_ms = now_ms(),
      .has_orphans = is_orphan(0),
  };
  return true;
}

void collect_program(pid_t pid) {
  if (is_program(pid)) reap_program(pid);
}

bool server_has_ended(void) {
  siginfo_t status = {0};
  return server_pid && waitid(P_PID, (id_t)server_pid, &status, PEEK) == 0 && status.si_pid;
}

static bool collect_server(void) {
  siginfo_t status;
  if (!server_has_ended() || waitid(P_PID, (id_t)server_pid, &status, WEXITED) < 0) return false;
  server_ended(&status);
  return true;
}

void collect_children(void) {
  for (;;) {
    siginfo_t status = {0};
    if (waitid(P_ALL, 0, &status, PEEK) < 0 || status.si_pid == 0) return;
    if (status.si_pid == server_pid) {
      collect_server();
    } else if (!is_orphan(status.si_pid)) {
      if (!reap_program(status.si_pid) && !collect_server()) return;
    } else if (!said_hello) {
      // No serving process is connected. The next one looks only at the processes that are alive when it starts.
      waitpid(status.si_pid, NULL, 0);
    } else if (!collect_server()) {
      if (!orphan_ended) announce(ORPHAN_ENDED);
      orphan_ended = true;
      return;
    }
  }
}

size_t reap_orphans(double *pids, size_t max) {
  size_t count = 0;
  for (pid_t pid; count < max && (pid = waitpid(-1, NULL, WNOHANG | __WNOTHREAD)) > 0;) pids[count++] = pid;
  orphan_ended = false;
  // An orphan's zombie hides the other ended children from collect_children. This makes the main loop look again.
  raise(SIGCHLD);
  return count;
}

void forget_ending(pid_t pid) {
  for (size_t i = 0; i < ending_count; i++) {
    if (endings[i].pid != pid) continue;
    memmove(endings + i, endings + i + 1, (--ending_count - i) * sizeof *endings);
    if (i < endings_sent) endings_sent--;
    return;
  }
}

// A negative `target` is a process group. The kernel cannot reuse a pid or a group id until the program is reaped, so
// checking that the program is still a child ensures that the signal reaches the right process.
bool signal_program(pid_t target, int signal_number) {
  return is_program(abs(target)) && kill(target, signal_number) == 0;
}

// Works in rounds, because the children of each killed process are reparented to the keeper.
void kill_all_children(void) {
  for (double give_up_at = now_ms() + KILL_ALL_MS; is_child(0, 0) && now_ms() < give_up_at; usleep(10000)) {
    DIR *proc = opendir("/proc");
    if (!proc) return;
    for (struct dirent *entry; (entry = readdir(proc));) {
      pid_t pid = atoi(entry->d_name);
      if (pid > 0 && is_child(pid, 0)) kill(pid, SIGKILL);
    }
    closedir(proc);
    while (waitpid(-1, NULL, WNOHANG) > 0) {}
  }
}
