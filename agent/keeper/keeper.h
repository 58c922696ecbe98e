// What the parts of guestwire-keeper offer each other.
#pragma once
#include <signal.h>
#include <stdbool.h>
#include <stddef.h>

#include "protocol.h"

// main.c
extern bool stopping;
double now_ms(void);
// Writes one line of the agent's log, unless that would block. `format` gives its fields after the level and the event.
__attribute__((format(printf, 3, 4))) void log_line(const char *level, const char *event, const char *format, ...);
_Noreturn void die(const char *doing);

// server.c: starting the serving process, and starting it again.
extern pid_t server_pid;
extern int restarts;
// Some serving process has said READY.
extern bool ever_ready;
void set_command(const char *arguments, size_t length, bool once);
void prepare_starter(void);
// Starts it if that is due, and kills it if it hangs. Returns the milliseconds until the next look.
int tend_server(void);
void server_spoke(void);
void server_ready(double hang_ms);
void server_finished(void);
void server_ended(const siginfo_t *status);

// children.c: programs and orphans.
extern ending_t *endings;
extern size_t ending_count, endings_sent;
extern bool orphan_ended;
bool server_has_ended(void);
void collect_children(void);
void collect_program(pid_t pid);
void forget_ending(pid_t pid);
bool signal_program(pid_t target, int signal_number);
bool is_orphan(pid_t pid);
size_t reap_orphans(double *pids, size_t max);
void kill_all_children(void);

// link.c: the socket to the serving process.
extern int link_fd;
// The serving process has said HELLO.
extern bool said_hello;
// Returns the serving process's end.
int open_link(void);
void close_link(void);
// False if there was none.
bool serve_next_request(void);
void announce(enum event event);
// False if some are left for when the socket has room.
bool send_events(void);

// descriptors.c
void hold_descriptor(size_t key, int fd);
// Fills both lists from `*next_key` on, and returns their length.
size_t list_descriptors(size_t *next_key, double *keys, int *fds, size_t max);
void remove_socket_files(void);
_Noreturn void discard_output(void);
