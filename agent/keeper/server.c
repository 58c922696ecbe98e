// Starts the serving process, and restarts it when it exits or hangs.
//
// The serving process is spawned by a dedicated thread, the starter, which never exits. The serving process creates
// programs with CLONE_PARENT, so the programs are children of the starter thread too, while the kernel reparents
// orphans to the main thread. children.c uses that difference to tell programs from orphans.
//
// After consecutive failures, restarts are delayed with exponential backoff.
#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "keeper.h"

#define FIRST_DELAY_MS 25
#define MAX_DELAY_MS 5000
// A serving process that crashes within this time of its start counts as a failure, as does one that never sent READY.
#define STABLE_MS 10000
// Until it sends READY, a serving process may be silent for this much longer than the hang limit. The extra time is
// granted once more for each consecutive failure.
#define START_MS 10000
#define MAX_FAILURES_COUNTED 9
// After this many serving processes have died during a stop, the keeper kills all of its children itself and exits.
#define MAX_STOP_ATTEMPTS 3
// The longest interval between two checks for a hang, and the most that one check adds to the measured silence. The cap
// keeps a paused guest or a stopped job from being mistaken for a hang.
#define CHECK_INTERVAL_MS 1000
// A process that still exists this long after SIGKILL has a thread stuck in the kernel, for example on a dead mount.
// None of its code will run again, so the next serving process can start without waiting for it.
#define DYING_MS 2000
#define STARTER_STACK_BYTES (64 * 1024)

pid_t server_pid;
int restarts = -1;
bool ever_ready;

static char **command, **next_command;
static bool ready, finished, hung;
static int failures, stop_attempts;
static double started_at, start_due_at, checked_at, silent_ms, hang_limit_ms;

static struct {
  sem_t asked, done;
  char **command;
  pid_t pid;
  int error;
} starter;

void set_command(const char *arguments, size_t length, bool once) {
  size_t count = 0;
  for (size_t i = 0; i < length; i++) count += arguments[i] == '\0';
  char **list = count ? malloc((count + 1) * sizeof *list + length) : NULL;
  if (!list) return;
  char *text = memcpy(list + count + 1, arguments, length);
  for (size_t i = 0; i < count; i++, text += strlen(text) + 1) list[i] = text;
  list[count] = NULL;
  char ***place = once ? &next_command : &command;
  free(*place);
  *place = list;
}

static void wait_for(sem_t *semaphore) {
  while (sem_wait(semaphore) < 0 && errno == EINTR) {}
}

static void *start_when_asked(void *unused) {
  posix_spawnattr_t attributes;
  sigset_t none;
  sigemptyset(&none);
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setsigmask(&attributes, &none);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
  for (;;) {
    wait_for(&starter.asked);
    starter.error = posix_spawn(&starter.pid, starter.command[0], NULL, &attributes, starter.command, environ);
    sem_post(&starter.done);
  }
  return unused;
}

void prepare_starter(void) {
  pthread_attr_t attributes;
  pthread_t thread;
  sem_init(&starter.asked, 0, 0);
  sem_init(&starter.done, 0, 0);
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, STARTER_STACK_BYTES);
  errno = pthread_create(&thread, &attributes, start_when_asked, NULL);
  if (errno) die("create a thread");
}

static int plan_restart(bool failed) {
  close_link();
  if (stopping && ++stop_attempts >= MAX_STOP_ATTEMPTS) {
    kill_all_children();
    remove_socket_files();
    _exit(1);
  }
  if (!failed) failures = 0;
  else if (failures < MAX_FAILURES_COUNTED) failures++;
  int delay_ms = failures < 2 ? 0 : FIRST_DELAY_MS << (failures - 1);
  if (delay_ms > MAX_DELAY_MS) delay_ms = MAX_DELAY_MS;
  start_due_at = now_ms() + delay_ms;
  return delay_ms;
}

// Returns an errno, or 0.
static int spawn_server(void) {
  int server_end = open_link();
  if (server_end < 0) return errno;
  // putenv with a static buffer, because setenv never frees a value and would leak at each restart.
  static char variable[64];
  snprintf(variable, sizeof variable, SOCKET_VARIABLE "=%d", server_end);
  if (putenv(variable) != 0) return errno;
  starter.command = next_command ? next_command : command;
  sem_post(&starter.asked);
  wait_for(&starter.done);
  free(next_command);
  next_command = NULL;
  return starter.error;
}

static void start_server(void) {
  restarts++;
  ready = hung = false;
  silent_ms = 0;
  started_at = now_ms();
  errno = spawn_server();
  if (errno == 0) {
    server_pid = starter.pid;
  } else if (ever_ready) {
    const char *reason = strerror(errno);
    log_line("error", "serving-process-not-started", "\"error\":\"%s\",\"retryInMs\":%d", reason, plan_restart(true));
  } else {
    die("start the agent");
  }
}

int supervise_server(void) {
  double now = now_ms(), passed_ms = now - checked_at;
  checked_at = now;
  silent_ms += passed_ms < CHECK_INTERVAL_MS ? passed_ms : CHECK_INTERVAL_MS;
  if (!server_pid && (stopping || now >= start_due_at)) start_server();
  if (!server_pid) return stopping || now >= start_due_at ? 0 : (int)(start_due_at - now) + 1;
  if (!ever_ready) return -1;
  double limit_ms = hung ? DYING_MS : hang_limit_ms + (ready ? 0 : START_MS * (failures + 1));
  double left_ms = limit_ms - silent_ms;
  if (left_ms > 0) return left_ms < CHECK_INTERVAL_MS ? (int)left_ms + 1 : CHECK_INTERVAL_MS;
  if (hung) {
    server_ended(&(siginfo_t){.si_code = CLD_KILLED, .si_status = SIGKILL});
    // An orphan that ended in the meantime is still a zombie, because the hung process never asked for it to be reaped.
    collect_children();
  } else {
    kill(server_pid, SIGKILL);
    hung = true;
    silent_ms = 0;
  }
  return 0;
}

void note_server_activity(void) {
  // Requests sent before READY do not reset the timer: a process that never becomes ready counts as hung.
  if (!ready) return;
  silent_ms = 0;
  checked_at = now_ms();
}

void server_ready(double hang_ms) {
  ever_ready = ready = true;
  hang_limit_ms = hang_ms;
  note_server_activity();
}

void server_finished(void) { finished = true; }

// Ends the keeper with the same exit code or signal as the serving process.
static _Noreturn void exit_with_same_status(const siginfo_t *status) {
  if (status->si_code == CLD_EXITED) _exit(status->si_status);
  sigset_t set;
  sigemptyset(&set);
  sigaddset(&set, status->si_status);
  signal(status->si_status, SIG_DFL);
  raise(status->si_status);
  sigprocmask(SIG_UNBLOCK, &set, NULL);
  _exit(128 + status->si_status);
}

void server_ended(const siginfo_t *status) {
  pid_t pid = server_pid;
  server_pid = 0;
  // The requests that the process sent before it died are still carried out.
  while (serve_next_request()) {}
  bool exited = status->si_code == CLD_EXITED;
  // The keeper exits after a completed stop. It also exits if no serving process has ever been ready, since there is
  // nothing to keep: the command had a bad setting, or was not meant to serve.
  if (finished || (!ever_ready && (exited || stopping || !said_hello))) exit_with_same_status(status);
  // A clean exit or a kill from outside (the OOM killer's too) does not suggest that the next start will fail.
  bool no_crash = exited ? status->si_status == 0 : status->si_status == SIGKILL || status->si_status == SIGTERM;
  bool failed = !ready || hung || (!no_crash && now_ms() - started_at < STABLE_MS);
  int delay_ms = plan_restart(failed);
  log_line(exited && !failed && no_crash ? "info" : "warn", "serving-process-ended",
           "\"pid\":%d,\"%s\":%d,\"hung\":%s,\"restartInMs\":%d", pid, exited ? "code" : "signal", status->si_status,
           hung ? "true" : "false", delay_ms);
}
