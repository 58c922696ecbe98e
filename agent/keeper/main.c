// guestwire-keeper: what must outlive the agent's serving process. It is the parent of that process, of every program and
// of every orphan. It holds copies of their pipes, remembers how programs ended, and starts the serving process again
// when it dies. What any of that means is for the serving process to decide.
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

// After so many, signals get their turn.
#define REQUESTS_AT_ONCE 64
// How soon events are tried again, when the serving process has left its socket full.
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

// The command comes in variables, since `pkill -f node` would otherwise find it among the keeper's own arguments.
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
  // If it was inherited as ignored, the kernel would throw endings away.
  signal(SIGCHLD, SIG_DFL);
  sigprocmask(SIG_BLOCK, set, NULL);
}

static void handle_signal(int number) {
  if (number == SIGCHLD) collect_children();
  if (number == SIGUSR2) announce(RELOAD);
  if (number != SIGTERM && number != SIGINT && number != SIGHUP) return;
  stopping = true;
  announce(STOP);
  // Until one has served there is nothing to stop, and it may never listen: it could be there for --relay.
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
  // Where it is allowed, this keeps the keeper answering in a guest that is out of memory.
  mlockall(MCL_CURRENT | MCL_ONFAULT);

  for (;;) {
    // Endings first, since a caller is waiting for them.
    send_events();
    int served = 0;
    while (served < REQUESTS_AT_ONCE && serve_next_request()) served++;
    bool all_sent = send_events();
    int wait_ms = tend_server();
    if (served == REQUESTS_AT_ONCE) wait_ms = 0;
    else if (!all_sent && wait_ms != 0) wait_ms = RESEND_MS;
    struct timespec limit = {wait_ms / 1000, wait_ms % 1000 * 1000000};
    handle_signal(sigtimedwait(&signals, NULL, wait_ms < 0 ? NULL : &limit));
  }
}
