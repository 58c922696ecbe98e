// The protocol between the keeper and the serving process. agent/src/keeper/link.ts is the serving process's side, and
// `npm run generate` copies the constants of this file to TypeScript for it.
//
// The two share a SOCK_SEQPACKET socket pair. Each message is one packet of doubles ("words"), and its first word gives
// its kind. The serving process sends requests. The keeper sends events, one of which is the REPLY to a request. Before
// any REPLY, the keeper sends an ENDED event for every program that it has reaped.
//
// The keeper does not poll the socket. It reads the queued requests whenever a signal has woken it, and the serving
// process sends it SIGCONT after a request that cannot wait. So a short command wakes the keeper only once, by exiting.
//
// An upgrade replaces the serving process but not the keeper, so every later agent must be able to speak this version.
// You may add a request and raise PROTOCOL_VERSION, but never change an existing message.
#pragma once

#define PROTOCOL_VERSION 1
#define MAX_MESSAGE_WORDS 16384
#define MAX_MESSAGE_DESCRIPTORS 250

// The environment variable that tells the serving process the file descriptor of its socket.
#define SOCKET_VARIABLE "GUESTWIRE_KEEPER_SOCKET"
// The keeper reads the serving process's command line from the variables named by this prefix and 0, 1, 2 and so on.
#define COMMAND_PREFIX "GUESTWIRE_KEEPER_ARG_"

// Each comment lists the words that follow the kind.
enum request {
  // No arguments. The keeper sends its descriptors in HELD events. REPLY: the protocol version, the keeper's pid, the
  // number of restarts so far, whether it is stopping, how many SIGNAL requests it has served, and the last one's result.
  HELLO = 1,
  // The milliseconds of silence after which the serving process counts as hung. It also says that serving has begun.
  READY,
  // Any number of pairs: an `enum change` and its key or pid.
  UPDATE,
  // A program's pid, or 0. The keeper reaps that program if it has ended. REPLY: whether the keeper is stopping.
  SYNC,
  // A program's pid (negated for its process group), and a signal. REPLY: whether the signal was sent. It is not sent
  // once the program has been reaped.
  SIGNAL,
  // Any number of pids, where 0 means any orphan. REPLY: those of the pids that are the keeper's orphans.
  FIND_ORPHANS,
  // No arguments. The keeper reaps the orphans that have ended. REPLY: their pids.
  REAP_ORPHANS,
  // Sets the serving process's command line: 1 if it applies to the next start only, a count of bytes, and that many
  // bytes of NUL-terminated arguments.
  SET_COMMAND,
  // 0, a count of bytes, and that many bytes, which the keeper sends to $NOTIFY_SOCKET.
  NOTIFY_INIT,
  // No arguments. The keeper marks itself as stopping, as it does on SIGTERM.
  BEGIN_STOP,
  // No arguments. All executions have been stopped, so the keeper exits when the serving process does.
  STOPPED,
};

enum change {
  // Holds the message's next descriptor under this key, and closes any descriptor that the key held before.
  HOLD = 1,
  // Closes the descriptor that is held under this key.
  DROP,
  // Forgets the ending of this pid.
  FORGET,
};

enum event {
  REPLY = 1,
  // Carries held descriptors, with one key for each.
  HELD,
  // A program has ended. The message is an `ending_t`.
  ENDED,
  // An orphan has ended. Until REAP_ORPHANS it stays a zombie, which can delay the ENDED events of programs.
  ORPHAN_ENDED,
  // The keeper has received SIGTERM, SIGINT or SIGHUP.
  STOP,
  // The keeper has received SIGUSR2.
  RELOAD,
};

typedef struct {
  double kind; // ENDED
  double pid;
  double code, status; // waitid's si_code and si_status
  double user_ms, system_ms;
  double at_ms; // when the program was reaped, on the monotonic clock
  double has_orphans; // whether the keeper had any orphan at that moment
} ending_t;
