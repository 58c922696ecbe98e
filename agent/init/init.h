// What the parts of guestwire-init offer each other.
#pragma once
#include <stdbool.h>

// The agent manages this cgroup and everything below it.
#define AGENT_CGROUP "/sys/fs/cgroup/guestwire"

// Prints one line on stderr, which for PID 1 is the console. `%m` names errno.
__attribute__((format(printf, 1, 2))) void say(const char *format, ...);

// Each step reports a failure and goes on: an agent that lacks one thing is more use than a kernel panic.
void mount_kernel_filesystems(void);
void mount_scratch_filesystems(void);
bool prepare_cgroup(void);
void raise_network(void);
// Under another init, only a guest that has no name yet is given one.
void set_hostname(bool is_init);
void provide_hosts(void);
void load_agent_modules(void);
void load_module(const char *name);

// What guestwire-init keeps until the next boot. Every user reads files that are mounted from here.
#define RUN_FOLDER "/run/guestwire-init"
bool make_run_folder(void);
bool replace_etc_file(const char *name, const char *content);

// Runs the agent, again whenever it ends, until a signal asks for the guest's end.
_Noreturn void supervise(char **agent, char *init_path);

// The last step of the guest's end, when no other process is left. With an `init_path`, it may leave that step to the
// program there, by running it with HALT_FLAG and "poweroff" or "reboot". That may be of another release.
#define HALT_FLAG "--halt"
_Noreturn void halt(bool power_off, char *init_path);
