// The functions and constants that the source files of guestwire-init share.
#pragma once
#include <stdbool.h>

// The agent manages this cgroup and everything below it.
#define AGENT_CGROUP "/sys/fs/cgroup/guestwire"

// Prints one line on stderr, which for PID 1 is the console. `%m` names errno.
__attribute__((format(printf, 1, 2))) void say(const char *format, ...);

// The steps that prepare the guest. Each one reports a failure and continues, because an agent that lacks one thing is
// more useful than the kernel panic that follows when PID 1 exits.
void mount_kernel_filesystems(void);
void mount_scratch_filesystems(void);
bool prepare_cgroup(void);
void bring_up_network(void);
// Sets the host name from /etc/hostname. Under another init, it does so only if the guest has no name yet.
void set_hostname(bool is_init);
void provide_hosts(void);
void load_agent_modules(void);
void load_module(const char *name);

// Holds guestwire-init's files until the next boot. It is readable by all users, because files in it are bind-mounted
// into /etc.
#define RUN_FOLDER "/run/guestwire-init"
bool make_run_folder(void);
bool replace_etc_file(const char *name, const char *content);

// Runs the agent and restarts it whenever it exits, until a signal asks for a power-off or a reboot.
_Noreturn void supervise(char **agent, char *init_path);

// The last step of a shutdown, when no other process is left: remounts the root read-only, and powers off or reboots.
// If `init_path` is given, it may hand this step to the program there, by executing it with HALT_FLAG and "poweroff" or
// "reboot". That program may be from another release, so these arguments cannot change.
#define HALT_FLAG "--halt"
_Noreturn void halt(bool power_off, char *init_path);
