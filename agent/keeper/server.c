// Starts the serving process, and starts it again when it ends or hangs.
//
// The starting is done by a thread of its own, which never ends. The serving process starts programs with CLONE_PARENT, so
// they are that thread's children too, while orphans go to the main thread. children.c tells them apart by that.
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
// One that crashes sooner than this after its start counts as a failure, like one that never became ready.
#define STABLE_MS 10000
// A start gets this much on top of the limit for silence, and again for each failure in a row.
#define START_MS 10000
#define MAX_FAILURES_COUNTED 9
// So many serving processes may fail to stop everything, before the keeper kills it all.
#define MAX_STOP_ATTEMPTS 3
// The most that one look adds to the silence. A guest that was paused, or a stopped job, has not hung.
#define LOOK_MS 1000
// A process that outlasts SIGKILL by this much has a thread stuck in the kernel, as on a dead mount. None of its code will
// run again, so the next one need not wait for it.
#define DYING_MS 2000
#define STARTER_STACK_BYTES (64 * 1024)

pid_t server_pid;
int restarts = -1;
bool ever_ready;

static char **command, **next_command;
static bool ready, finished, hung;
static int failures, stop_attempts;
static double started_at, start_due_at, looked_at, silent_ms, hang_limit_ms;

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
  // Not setenv, which never frees a value.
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

int tend_server(void) {
  double now = now_ms(), passed_ms = now - looked_at;
  looked_at = now;
  silent_ms += passed_ms < LOOK_MS ? passed_ms : LOOK_MS;
  if (!server_pid && (stopping || now >= start_due_at)) start_server();
  if (!server_pid) return stopping || now >= start_due_at ? 0 : (int)(start_due_at - now) + 1;
  if (!ever_ready) return -1;
  double limit_ms = hung ? DYING_MS : hang_limit_ms + (ready ? 0 : START_MS * (failures + 1));
  double left_ms = limit_ms - silent_ms;
  if (left_ms > 0) return left_ms < LOOK_MS ? (int)left_ms + 1 : LOOK_MS;
  if (hung) {
    server_ended(&(siginfo_t){.si_code = CLD_KILLED, .si_status = SIGKILL});
    // An orphan that had ended was waiting for it.
    collect_children();
  } else {
    kill(server_pid, SIGKILL);
    hung = true;
    silent_ms = 0;
  }
  return 0;
}

void server_spoke(void) {
  // One that talks and never becomes ready hangs all the same.
  if (!ready) return;
  silent_ms = 0;
  looked_at = now_ms();
}

void server_ready(double hang_ms) {
  ever_ready = ready = true;
  hang_limit_ms = hang_ms;
  server_spoke();
}

void server_finished(void) { finished = true; }

static _Noreturn void end_likewise(const siginfo_t *status) {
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
  // What it said before it died still counts.
  while (serve_next_request()) {}
  bool exited = status->si_code == CLD_EXITED;
  // Until one has served, there is nothing to keep: it had a bad setting, or was never meant to serve.
  if (finished || (!ever_ready && (exited || stopping || !said_hello))) end_likewise(status);
  // A kill from outside, also the OOM killer's, says nothing about the next one's chances.
  bool no_crash = exited ? status->si_status == 0 : status->si_status == SIGKILL || status->si_status == SIGTERM;
  bool failed = !ready || hung || (!no_crash && now_ms() - started_at < STABLE_MS);
  int delay_ms = plan_restart(failed);
  log_line(exited && !failed && no_crash ? "info" : "warn", "serving-process-ended",
           "\"pid\":%d,\"%s\":%d,\"hung\":%s,\"restartInMs\":%d", pid, exited ? "code" : "signal", status->si_status,
           hung ? "true" : "false", delay_ms);
}
