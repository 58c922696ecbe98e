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
#include <sys/signalfd.h>
#include <time.h>
#include <unistd.h>

#include "keeper.h"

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

static int take_signals(void) {
  const int numbers[] = {SIGCHLD, SIGTERM, SIGINT, SIGHUP, SIGUSR1, SIGUSR2, SIGPIPE, SIGXFSZ};
  sigset_t set;
  sigemptyset(&set);
  for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++) sigaddset(&set, numbers[i]);
  // If it was inherited as ignored, the kernel would throw endings away.
  signal(SIGCHLD, SIG_DFL);
  sigprocmask(SIG_BLOCK, &set, NULL);
  int fd = signalfd(-1, &set, SFD_NONBLOCK | SFD_CLOEXEC);
  if (fd < 0) die("take signals");
  return fd;
}

static void handle_signals(int fd) {
  struct signalfd_siginfo signals[8];
  ssize_t bytes = read(fd, signals, sizeof signals);
  for (ssize_t i = 0; i < bytes / (ssize_t)sizeof *signals; i++) {
    int number = (int)signals[i].ssi_signo;
    if (number == SIGCHLD) collect_children();
    if (number == SIGUSR2) announce(RELOAD);
    if (number != SIGTERM && number != SIGINT && number != SIGHUP) continue;
    stopping = true;
    announce(STOP);
    // Until one has served there is nothing to stop, and it may never listen: it could be there for --relay.
    if (server_pid && !ever_ready) kill(server_pid, number);
  }
}

int main(int count, char **args) {
  if (count > 1 && strcmp(args[1], "--discard") == 0) discard_output();
  read_command();
  int signal_fd = take_signals();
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
    int wait_ms = tend_server();
    struct pollfd watched[] = {{.fd = signal_fd, .events = POLLIN},
                               {.fd = link_fd, .events = send_events() ? POLLIN : POLLIN | POLLOUT}};
    if (poll(watched, 2, wait_ms) <= 0) continue;
    // Signals first, so that no request is answered as if a stop had not been asked for.
    if (watched[0].revents) handle_signals(signal_fd);
    if (watched[1].revents & POLLIN) serve_next_request();
  }
}
