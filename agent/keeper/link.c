// The keeper's end of the socket to the serving process. It answers the requests that protocol.h describes.
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "keeper.h"

// How long the keeper waits for space in the socket when it sends a reply.
#define REPLY_WAIT_MS 20000
#define REPLY_POLL_MS 10
#define MAX_REAPED 1024

int link_fd = -1;
bool said_hello;
// The keeper keeps the serving process's end open too. If that end closed with events still unread, the kernel would
// report a connection reset to the keeper, ahead of the requests that are still queued.
static int server_end = -1;
// One bit for each `enum event` that has not been sent yet.
static unsigned unsent_events;
static double signal_requests, last_signal_sent;

typedef union {
  struct cmsghdr header;
  char space[CMSG_SPACE(MAX_MESSAGE_DESCRIPTORS * sizeof(int))];
} control_t;

int open_link(void) {
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends) < 0) return -1;
  link_fd = ends[0];
  fcntl(link_fd, F_SETFD, FD_CLOEXEC);
  return server_end = ends[1];
}

void close_link(void) {
  close(link_fd);
  close(server_end);
  link_fd = server_end = -1;
  said_hello = orphan_ended = false;
  endings_sent = 0;
  unsent_events &= ~(1u << ORPHAN_ENDED);
}

void announce(enum event event) { unsent_events |= 1u << event; }

static bool send_message(const void *words, size_t count, const int *fds, size_t fd_count, int wait_ms) {
  control_t control;
  struct iovec data = {(void *)words, count * sizeof(double)};
  struct msghdr message = {.msg_iov = &data, .msg_iovlen = 1};
  if (fd_count) {
    control.header = (struct cmsghdr){.cmsg_len = CMSG_LEN(fd_count * sizeof *fds)};
    control.header.cmsg_level = SOL_SOCKET;
    control.header.cmsg_type = SCM_RIGHTS;
    memcpy(CMSG_DATA(&control.header), fds, fd_count * sizeof *fds);
    message.msg_control = &control;
    message.msg_controllen = CMSG_SPACE(fd_count * sizeof *fds);
  }
  for (; sendmsg(link_fd, &message, MSG_DONTWAIT | MSG_NOSIGNAL) < 0; wait_ms -= REPLY_POLL_MS) {
    if (errno != EAGAIN || wait_ms <= 0 || server_has_ended()) return false;
    poll(&(struct pollfd){.fd = link_fd, .events = POLLOUT}, 1, REPLY_POLL_MS);
  }
  return true;
}

static bool send_endings(int wait_ms) {
  for (; endings_sent < ending_count; endings_sent++) {
    if (!send_message(endings + endings_sent, sizeof *endings / sizeof(double), NULL, 0, wait_ms)) return false;
  }
  return true;
}

bool send_events(void) {
  if (!said_hello) return true;
  if (!send_endings(0)) return false;
  for (int event = ORPHAN_ENDED; event <= RELOAD; event++) {
    if (!(unsent_events & 1u << event)) continue;
    if (!send_message(&(double){event}, 1, NULL, 0, 0)) return false;
    unsent_events &= ~(1u << event);
  }
  return true;
}

// Sends the pending endings and then a REPLY, whose kind is stored in `words[0]`. If any part of the answer could not
// be sent, the serving process is killed, because it would otherwise continue with an incomplete picture.
static void reply(double *words, size_t count, bool ok) {
  words[0] = REPLY;
  if (!server_pid) return;
  if (!ok || !send_endings(REPLY_WAIT_MS) || !send_message(words, count, NULL, 0, REPLY_WAIT_MS)) kill(server_pid, SIGKILL);
}

static bool send_descriptors(void) {
  double words[1 + MAX_MESSAGE_DESCRIPTORS] = {HELD};
  int fds[MAX_MESSAGE_DESCRIPTORS];
  for (size_t key = 0, count; server_pid && (count = list_descriptors(&key, words + 1, fds, MAX_MESSAGE_DESCRIPTORS));) {
    if (!send_message(words, 1 + count, fds, count, REPLY_WAIT_MS)) return false;
  }
  return true;
}

static void update(const double *pairs, size_t count, const int *fds, size_t fd_count) {
  size_t taken = 0;
  for (size_t i = 0; i + 1 < count; i += 2) {
    if (pairs[i] == FORGET) forget_ending((pid_t)pairs[i + 1]);
    else hold_descriptor((size_t)pairs[i + 1], pairs[i] == HOLD && taken < fd_count ? fds[taken++] : -1);
  }
  while (taken < fd_count) close(fds[taken++]);
}

// The keeper sends notifications on behalf of the serving process, because systemd accepts them only from a unit's main
// process.
static void notify_init(const char *text, size_t length) {
  const char *path = getenv("NOTIFY_SOCKET");
  struct sockaddr_un address = {.sun_family = AF_UNIX};
  if (!path || strlen(path) > sizeof address.sun_path) return;
  memcpy(address.sun_path, path, strlen(path));
  if (*path == '@') address.sun_path[0] = '\0';
  int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
  socklen_t size = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + strlen(path));
  if (sendto(fd, text, length, MSG_DONTWAIT, (struct sockaddr *)&address, size) < 0) {
    log_line("warn", "readiness-not-sent", "\"error\":\"%m\"");
  }
  close(fd);
}

static void serve_request(double *words, size_t count, const int *fds, size_t fd_count) {
  const char *text = (const char *)(words + 3);
  size_t text_length = count > 3 && words[2] > 0 && words[2] <= (count - 3) * sizeof *words ? (size_t)words[2] : 0;
  switch ((enum request)words[0]) {
  case HELLO: {
    said_hello = true;
    double answer[] = {0, PROTOCOL_VERSION, getpid(), restarts, stopping, signal_requests, last_signal_sent};
    reply(answer, sizeof answer / sizeof *answer, send_descriptors());
    break;
  }
  case READY: server_ready(words[1]); break;
  case UPDATE: update(words + 1, count - 1, fds, fd_count); break;
  case SYNC:
    collect_program((pid_t)words[1]);
    reply((double[]){0, stopping}, 2, true);
    break;
  case SIGNAL:
    signal_requests++;
    last_signal_sent = signal_program((pid_t)words[1], (int)words[2]);
    reply((double[]){0, last_signal_sent}, 2, true);
    break;
  case FIND_ORPHANS: {
    size_t found = 1;
    for (size_t i = 1; i < count; i++) {
      if (is_orphan((pid_t)words[i])) words[found++] = words[i];
    }
    reply(words, found, true);
    break;
  }
  case REAP_ORPHANS: reply(words, 1 + reap_orphans(words + 1, MAX_REAPED), true); break;
  case SET_COMMAND: set_command(text, text_length, words[1] == 1); break;
  case NOTIFY_INIT: notify_init(text, text_length); break;
  case BEGIN_STOP: stopping = true; break;
  case STOPPED: server_finished(); break;
  }
}

bool serve_next_request(void) {
  static double words[MAX_MESSAGE_WORDS];
  control_t control;
  struct iovec data = {words, sizeof words};
  struct msghdr message = {.msg_iov = &data, .msg_iovlen = 1, .msg_control = &control, .msg_controllen = sizeof control};
  ssize_t bytes = recvmsg(link_fd, &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
  if (bytes < (ssize_t)sizeof *words) return false;
  struct cmsghdr *rights = CMSG_FIRSTHDR(&message);
  size_t fd_count = rights ? (rights->cmsg_len - CMSG_LEN(0)) / sizeof(int) : 0;
  note_server_activity();
  serve_request(words, (size_t)bytes / sizeof *words, rights ? (int *)CMSG_DATA(rights) : NULL, fd_count);
  return true;
}
