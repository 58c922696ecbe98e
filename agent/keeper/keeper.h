// The functions and variables that the source files of guestwire-keeper share.
#pragma once
#include <signal.h>
#include <stdbool.h>
#include <stddef.h>

#include "protocol.h"

// main.c
extern bool stopping;
double now_ms(void);
// Writes one JSON line to the agent's log, unless that would block. `format` gives the fields that follow the level and
// the event.
__attribute__((format(printf, 3, 4))) void log_line(const char *level, const char *event, const char *format, ...);
_Noreturn void die(const char *doing);

// server.c: starting the serving process, and starting it again.
extern pid_t server_pid;
extern int restarts;
// True once any serving process has sent READY.
extern bool ever_ready;
void set_command(const char *arguments, size_t length, bool once);
void prepare_starter(void);
// Starts the serving process if a start is due, and kills it if it hangs. Returns how many milliseconds the main loop
// may sleep before it calls this again, or -1 for no limit.
int supervise_server(void);
void note_server_activity(void);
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
// True once the current serving process has sent HELLO.
extern bool said_hello;
// Creates the socket pair, and returns the serving process's end.
int open_link(void);
void close_link(void);
// Returns false if no request was waiting.
bool serve_next_request(void);
void announce(enum event event);
// Sends the queued events without blocking. Returns false if the socket filled up before all were sent.
bool send_events(void);

// descriptors.c
void hold_descriptor(size_t key, int fd);
// Lists up to `max` held descriptors and their keys, starting at `*next_key`, which it advances. Returns the count.
size_t list_descriptors(size_t *next_key, double *keys, int *fds, size_t max);
void remove_socket_files(void);
_Noreturn void discard_output(void);
