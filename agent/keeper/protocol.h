// What the keeper and the serving process say to each other. agent/src/keeper/link.ts is the other side.
//
// An upgrade replaces the serving process and not the keeper, so every later agent must be able to speak this version.
// Add requests and raise PROTOCOL_VERSION; never change one. Each message is one packet of doubles, of which the first
// says what kind it is. Every ending that is known is sent before any REPLY.
//
// The keeper reads requests whenever a signal has woken it, and the serving process sends it SIGCONT for those that cannot
// wait. So a short command wakes the keeper once, by its exit.
#pragma once

#define PROTOCOL_VERSION 1
#define MAX_MESSAGE_WORDS 16384
#define MAX_MESSAGE_DESCRIPTORS 250

// The number of the serving process's socket. The variables that give the keeper its command are COMMAND_PREFIX and 0, 1, ...
#define SOCKET_VARIABLE "GUESTWIRE_KEEPER_SOCKET"
#define COMMAND_PREFIX "GUESTWIRE_KEEPER_ARG_"

enum request {
  // Answered with HELD messages, and a REPLY of: the version, the keeper's pid, the restarts so far, whether it is
  // stopping, how many SIGNAL requests it has had, and the answer to the last one.
  HELLO = 1,
  // How many milliseconds of silence mean that the serving process hangs. It is serving from now on.
  READY,
  // Pairs of an `enum change` and its number.
  UPDATE,
  // A program's pid, or 0. It is collected if it has ended. REPLY: whether the keeper is stopping.
  SYNC,
  // A program's pid, or minus it for its group, and a signal. REPLY: whether it was sent, which needs the program unreaped.
  SIGNAL,
  // Pids. REPLY: those that are orphans. The pid 0 stands for any orphan.
  FIND_ORPHANS,
  // REPLY: the pids of the orphans that had ended, and now are reaped.
  REAP_ORPHANS,
  // 1 if it is for the next start only, a count of bytes, and that many bytes of arguments, which each end in NUL.
  SET_COMMAND,
  // 0, a count of bytes, and that many bytes for $NOTIFY_SOCKET.
  NOTIFY_INIT,
  // As if the keeper had had SIGTERM.
  BEGIN_STOP,
  // Everything has been stopped. The keeper ends when the serving process does.
  STOPPED,
};

enum change {
  // Holds the message's next descriptor under this key, in place of any other.
  HOLD = 1,
  // Closes the descriptor that is held under this key.
  DROP,
  // Forgets the ending of this pid.
  FORGET,
};

enum event {
  REPLY = 1,
  // A key for each of the message's descriptors.
  HELD,
  // The fields of `ending_t`.
  ENDED,
  // It stays a zombie, and holds back the endings of programs, until REAP_ORPHANS.
  ORPHAN_ENDED,
  STOP,
  RELOAD,
};

typedef struct {
  double kind; // ENDED
  double pid;
  double code, status; // waitid's si_code and si_status
  double user_ms, system_ms;
  double at_ms; // on the monotonic clock
  double has_orphans;
} ending_t;
