// The keeper's copies of the serving process's file descriptors. Each is stored under a key, which is a small number
// that the serving process chooses.
#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/fsuid.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "keeper.h"

#define MAX_KEY (1 << 24)

static int *held;
static size_t capacity;

// Closes the descriptor that is held under `key`, if any, and holds `fd` in its place. An `fd` of -1 holds nothing.
void hold_descriptor(size_t key, int fd) {
  if (key >= capacity && fd >= 0) {
    size_t wanted = 2 * key + 64;
    int *grown = key < MAX_KEY ? realloc(held, wanted * sizeof *held) : NULL;
    if (!grown) {
      close(fd);
      return;
    }
    for (held = grown; capacity < wanted;) held[capacity++] = -1;
  }
  if (key >= capacity) return;
  if (held[key] >= 0) close(held[key]);
  held[key] = fd;
}

size_t list_descriptors(size_t *next_key, double *keys, int *fds, size_t max) {
  size_t count = 0;
  for (; *next_key < capacity && count < max; ++*next_key) {
    if (held[*next_key] < 0) continue;
    keys[count] = (double)*next_key;
    fds[count++] = held[*next_key];
  }
  return count;
}

// Unlinks the files of the held Unix sockets, which are all listeners. Each file is removed with the rights of the user
// who listened on it, because that user could have redirected the path with a symbolic link.
void remove_socket_files(void) {
  for (size_t key = 0; key < capacity; key++) {
    struct sockaddr_storage address = {0};
    socklen_t size = sizeof address;
    bool named = getsockname(held[key], (struct sockaddr *)&address, &size) == 0 && address.ss_family == AF_UNIX;
    struct ucred user;
    size = sizeof user;
    if (!named || getsockopt(held[key], SOL_SOCKET, SO_PEERCRED, &user, &size) < 0) continue;
    setfsgid(user.gid);
    setfsuid(user.uid);
    unlink(((struct sockaddr_un *)&address)->sun_path);
  }
}

// `guestwire-keeper --discard` reads descriptors 0 and 1 until end of file, and throws the bytes away. When the keeper
// has been killed, the serving process starts one such reader on each daemon's output before it exits. Without a
// reader, the daemon would die of SIGPIPE at its next write.
_Noreturn void discard_output(void) {
  static char buffer[65536];
  struct pollfd outputs[] = {{.fd = 0, .events = POLLIN}, {.fd = 1, .events = POLLIN}};
  while (outputs[0].fd >= 0 || outputs[1].fd >= 0) {
    if (poll(outputs, 2, -1) < 0) continue;
    for (int i = 0; i < 2; i++) {
      if (!outputs[i].revents) continue;
      ssize_t count = read(outputs[i].fd, buffer, sizeof buffer);
      if (count == 0 || (count < 0 && errno != EAGAIN && errno != EINTR)) outputs[i].fd = -1;
    }
  }
  _exit(0);
}
