// The main loop of PID 1: it reaps every orphan, keeps the agent running, and shuts the guest down cleanly when asked.
// It accepts the signals of busybox's poweroff (SIGUSR2), halt (SIGUSR1) and reboot (SIGTERM), and the signal that the
// kernel sends for Ctrl-Alt-Del (SIGINT).
#include <errno.h>
#include <signal.h>
#include <stdint.h>
#include <sys/mount.h>
#include <sys/reboot.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "init.h"

// The shortest time between two starts of the agent.
#define RESTART_INTERVAL_MS 1000
// To stop its executions, the agent needs their grace period and then up to 5 s more.
#define AGENT_STOP_MS 10000
#define OTHERS_STOP_MS 2000
#define NEVER INT64_MAX

static sigset_t handled;
static pid_t agent_pid;

static int64_t now_ms(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * 1000LL + time.tv_nsec / 1000000;
}

// Returns -1 at the deadline.
static int next_signal(int64_t deadline_ms) {
  int64_t left = deadline_ms - now_ms();
  if (left < 0) left = 0;
  struct timespec timeout = {left / 1000, left % 1000 * 1000000};
  return sigtimedwait(&handled, NULL, deadline_ms == NEVER ? NULL : &timeout);
}

// Returns whether any child is left.
static bool reap(void) {
  int status;
  pid_t pid;
  while ((pid = waitpid(-1, &status, WNOHANG | __WALL)) > 0) {
    if (pid != agent_pid) continue;
    agent_pid = 0;
    if (WIFEXITED(status)) say("the agent ended with code %d", WEXITSTATUS(status));
    else say("the agent ended with signal %d", WTERMSIG(status));
  }
  return pid == 0;
}

static void start_agent(char **agent) {
  pid_t pid = fork();
  if (pid < 0) say("cannot start the agent: %m");
  if (pid > 0) agent_pid = pid;
  if (pid != 0) return;
  sigprocmask(SIG_UNBLOCK, &handled, NULL);
  setsid();
  execv(agent[0], agent);
  say("cannot run %s: %m", agent[0]);
  _exit(127);
}

static void stop_everything(int signal_number) {
  int64_t deadline = now_ms() + OTHERS_STOP_MS;
  kill(-1, signal_number);
  kill(-1, SIGCONT);
  while (reap() && now_ms() < deadline) next_signal(deadline);
}

_Noreturn void halt(bool power_off, char *init_path) {
  sync();
  // Remounting read-only leaves a disk's journal clean. An initramfs refuses the remount, but has no data to lose.
  bool busy = mount(NULL, "/", NULL, MS_REMOUNT | MS_RDONLY, NULL) < 0 && errno == EBUSY;
  // The remount also fails while a deleted file is in use. After an upgrade, this program's own file is deleted, so it
  // executes the new copy, which tries again.
  struct stat self;
  if (busy && init_path && stat("/proc/self/exe", &self) == 0 && self.st_nlink == 0) {
    execv(init_path, (char *[]){init_path, HALT_FLAG, power_off ? "poweroff" : "reboot", NULL});
  }
  say(power_off ? "powering off" : "rebooting");
  reboot(power_off ? RB_POWER_OFF : RB_AUTOBOOT);
  say("the kernel refused: %m");
  _exit(1);
}

static _Noreturn void end_guest(bool power_off, char *init_path) {
  // The agent is stopped first, so that it can tell its callers why their executions end.
  int64_t deadline = now_ms() + AGENT_STOP_MS;
  if (agent_pid) kill(agent_pid, SIGTERM);
  while (reap() && agent_pid && now_ms() < deadline) next_signal(deadline);
  stop_everything(SIGTERM);
  stop_everything(SIGKILL);
  halt(power_off, init_path);
}

_Noreturn void supervise(char **agent, char *init_path) {
  const int signals[] = {SIGCHLD, SIGUSR1, SIGUSR2, SIGTERM, SIGINT};
  sigemptyset(&handled);
  for (size_t i = 0; i < sizeof signals / sizeof *signals; i++) sigaddset(&handled, signals[i]);
  sigprocmask(SIG_BLOCK, &handled, NULL);
  reboot(RB_DISABLE_CAD);

  for (int64_t next_start = 0;;) {
    if (!agent_pid && now_ms() >= next_start) {
      start_agent(agent);
      next_start = now_ms() + RESTART_INTERVAL_MS;
    }
    int received = next_signal(agent_pid ? NEVER : next_start);
    reap();
    if (received == SIGUSR1 || received == SIGUSR2) end_guest(true, init_path);
    if (received == SIGTERM || received == SIGINT) end_guest(false, init_path);
  }
}
