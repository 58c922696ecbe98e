// guestwire-keeper holds everything that must outlive the agent's serving process (the Node process that handles
// calls).
//
// The keeper is the parent of the serving process, of every program that an execution runs, and of every orphan. It
// holds copies of their pipes, remembers how programs ended, and restarts the serving process when that dies or hangs.
// It has no policy of its own: the serving process decides what all of this means. protocol.h describes how the two
// talk.
//
// The main loop is driven by signals. Each time a signal or a timeout wakes it, it sends the pending events, serves the
// queued requests, and checks on the serving process.
#include <errno.h>
#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

#include "keeper.h"

// After this many requests, the main loop checks for signals before it serves more.
#define REQUESTS_AT_ONCE 64
// How soon the keeper tries again to send events when the socket was full.
#define RESEND_MS 2

bool stopping;

double now_ms(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec * 1e3 + (double)time.tv_nsec / 1e6;
}

void log_line(const char *level, const char *event, const char *format, ...) {
  char fields[256], date[32];
  va_list values;
  va_start(values, format);
  vsnprintf(fields, sizeof fields, format, values);
  va_end(values);
  struct timespec time;
  struct tm parts;
  clock_gettime(CLOCK_REALTIME, &time);
  strftime(date, sizeof date, "%FT%T", gmtime_r(&time.tv_sec, &parts));
  struct pollfd log = {.fd = STDERR_FILENO, .events = POLLOUT};
  if (poll(&log, 1, 0) == 1) {
    dprintf(STDERR_FILENO, "{\"time\":\"%s.%03ldZ\",\"level\":\"%s\",\"event\":\"%s\",%s}\n", date,
            time.tv_nsec / 1000000, level, event, fields);
  }
}

_Noreturn void die(const char *doing) {
  dprintf(STDERR_FILENO, "guestwire-keeper: cannot %s: %m\n", doing);
  _exit(127);
}

// Reads the serving process's command line from environment variables. If the command were in the keeper's own
// arguments, `pkill -f node` would match the keeper too.
static void read_command(void) {
  char *arguments, name[64];
  size_t length;
  FILE *list = open_memstream(&arguments, &length);
  if (!list) die("read the command");
  for (int index = 0;; index++) {
    snprintf(name, sizeof name, COMMAND_PREFIX "%d", index);
    const char *argument = getenv(name);
    if (!argument) break;
    fwrite(argument, strlen(argument) + 1, 1, list);
    unsetenv(name);
  }
  if (fclose(list) != 0) die("read the command");
  if (length == 0) {
    fputs("guestwire-keeper is a part of guestwire-agent: run that\n", stderr);
    exit(2);
  }
  set_command(arguments, length, false);
  free(arguments);
}

static void block_signals(sigset_t *set) {
  const int numbers[] = {SIGCHLD, SIGCONT, SIGTERM, SIGINT, SIGHUP, SIGUSR1, SIGUSR2, SIGPIPE, SIGXFSZ};
  sigemptyset(set);
  for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++) sigaddset(set, numbers[i]);
  // If SIGCHLD was inherited as ignored, the kernel would discard the children's wait statuses.
  signal(SIGCHLD, SIG_DFL);
  sigprocmask(SIG_BLOCK, set, NULL);
}

static void handle_signal(int number) {
  if (number == SIGCHLD) collect_children();
  if (number == SIGUSR2) announce(RELOAD);
  if (number != SIGTERM && number != SIGINT && number != SIGHUP) return;
  stopping = true;
  announce(STOP);
  // Before the first READY there are no executions to stop, and the child may never read STOP (with --relay it does not
  // use the socket at all). So the signal is forwarded to it.
  if (server_pid && !ever_ready) kill(server_pid, number);
}

int main(int count, char **args) {
  if (count > 1 && strcmp(args[1], "--discard") == 0) discard_output();
  read_command();
  sigset_t signals;
  block_signals(&signals);
  if (prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) < 0) die("adopt orphans");
  struct rlimit files;
  if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);
  }
  prepare_starter();
  // Locking its pages keeps the keeper responsive in a guest that is out of memory. A refusal is ignored.
  mlockall(MCL_CURRENT | MCL_ONFAULT);

  for (;;) {
    // Endings are sent before requests are served, because a caller is waiting for each one.
    send_events();
    int served = 0;
    while (served < REQUESTS_AT_ONCE && serve_next_request()) served++;
    bool all_sent = send_events();
    int wait_ms = supervise_server();
    if (served == REQUESTS_AT_ONCE) wait_ms = 0;
    else if (!all_sent && wait_ms != 0) wait_ms = RESEND_MS;
    struct timespec limit = {wait_ms / 1000, wait_ms % 1000 * 1000000};
    handle_signal(sigtimedwait(&signals, NULL, wait_ms < 0 ? NULL : &limit));
  }
}
