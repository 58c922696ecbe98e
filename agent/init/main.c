// guestwire-init is PID 1 for an image that has no init. Under another init, it does the set-up that the agent needs.
#include <limits.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "init.h"
#include "own-path.h"
#include "shared.h"

static const char USAGE[] =
    "Usage:\n"
    "  init=/opt/guestwire/bin/guestwire-init [-- AGENT_FLAG...]  on the kernel's command line: be PID 1\n"
    "  guestwire-init --service [AGENT_FLAG...]  under another init: prepare the guest and become the agent\n"
    "  guestwire-init --prepare                  only load modules, and set up names and the network\n"
    "  guestwire-init --poweroff | --reboot      ask the running guestwire-init to end the guest\n";

// The kernel's default hard limit of 4,096 descriptors is too low for 1,024 executions. This is the limit that systemd
// sets.
#define MAX_DESCRIPTORS 524288

static char init[PATH_MAX];

void say(const char *format, ...) {
  char line[512];
  va_list values;
  va_start(values, format);
  vsnprintf(line, sizeof line, format, values);
  va_end(values);
  dprintf(STDERR_FILENO, "guestwire-init: %s\n", line);
}

static int ask_init(int signal_number) {
  // Check that PID 1 is guestwire-init, because another init would give the signal a different meaning. The check uses
  // the file's name, since an upgrade replaces the file. The kernel then appends " (deleted)".
  char path[PATH_MAX] = "";
  const char *name = readlink("/proc/1/exe", path, sizeof path - 1) > 0 ? strrchr(path, '/') : NULL;
  if (!name || (strcmp(name, "/guestwire-init") != 0 && strcmp(name, "/guestwire-init (deleted)") != 0)) {
    say("PID 1 is not guestwire-init, or the caller is not root");
    return 1;
  }
  if (kill(1, signal_number) == 0) return 0;
  say("cannot signal PID 1: %m");
  return 1;
}

static void raise_descriptor_limit(void) {
  struct rlimit limit;
  if (getrlimit(RLIMIT_NOFILE, &limit) < 0 || limit.rlim_max >= MAX_DESCRIPTORS) return;
  limit.rlim_max = MAX_DESCRIPTORS;
  if (setrlimit(RLIMIT_NOFILE, &limit) < 0) say("cannot raise the limit on descriptors: %m");
}

// The caller's flags come last, so that they override ours.
static char **agent_command(char **flags, bool has_cgroup) {
  static char agent[PATH_MAX];
  size_t count = 0;
  while (flags[count]) count++;
  char **command = calloc(count + 7, sizeof *command), **next = command;
  if (!command || !bundle_path(agent, LAUNCHER) || !bundle_path(init, INIT)) {
    say("cannot find the bundle: %m");
    exit(1);
  }
  *next++ = agent;
  *next++ = "--manage-guest";
  *next++ = "--state-dir";
  *next++ = STATE_DIR;
  if (has_cgroup) {
    *next++ = "--cgroup-root";
    *next++ = AGENT_CGROUP;
  }
  memcpy(next, flags, count * sizeof *flags);
  return command;
}

static void prepare_guest(bool is_init) {
  load_agent_modules();
  set_hostname(is_init);
  provide_hosts();
  bring_up_network();
}

int main(int count, char **args) {
  bool is_init = getpid() == 1;
  const char *mode = count > 1 && !is_init ? args[1] : "";
  if (strcmp(mode, "--poweroff") == 0) return ask_init(SIGUSR2);
  if (strcmp(mode, "--reboot") == 0) return ask_init(SIGTERM);
  if (is_init && count == 3 && strcmp(args[1], HALT_FLAG) == 0) halt(strcmp(args[2], "poweroff") == 0, NULL);
  umask(022);
  if (strcmp(mode, "--prepare") == 0) {
    prepare_guest(false);
    return 0;
  }
  if (!is_init && strcmp(mode, "--service") != 0) {
    bool asked = strcmp(mode, "--help") == 0;
    fputs(USAGE, asked ? stdout : stderr);
    return asked ? 0 : 2;
  }
  char **flags = args + (is_init ? 1 : 2);
  // The kernel passes init every word of the kernel command line that it does not recognize, ahead of the words after
  // "--". Skip those.
  while (is_init && *flags && **flags != '-') flags++;

  mount_kernel_filesystems();
  if (is_init) mount_scratch_filesystems();
  prepare_guest(is_init);
  raise_descriptor_limit();
  char **agent = agent_command(flags, prepare_cgroup());
  if (is_init) supervise(agent, init);
  execv(agent[0], agent);
  say("cannot run %s: %m", agent[0]);
  return 127;
}
