// Pipes and terminals. Node's own read and write would throw, at great cost, on every EAGAIN.
#include "addon.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

#define PTY_FLAGS (O_RDWR | O_NOCTTY | O_CLOEXEC)

// Repeats a call for as long as it fails with EINTR. glibc has such a macro, but musl does not.
#define RETRY_ON_EINTR(call)                             \
  ({                                                     \
    long result_;                                        \
    while ((result_ = (call)) < 0 && errno == EINTR) {}  \
    result_;                                             \
  })

static bytes_t arg_slice(call_t *call) {
  bytes_t whole = arg_array(call, napi_uint8_array);
  size_t offset = (size_t)arg_integer(call, 0, (int64_t)whole.length);
  size_t length = (size_t)arg_integer(call, 0, (int64_t)(whole.length - offset));
  return (bytes_t){whole.length ? whole.data + offset : NULL, length};
}

static struct winsize arg_size(call_t *call) {
  struct winsize size = {0};
  size.ws_col = (unsigned short)arg_integer(call, 0, UINT16_MAX);
  size.ws_row = (unsigned short)arg_integer(call, 0, UINT16_MAX);
  return size;
}

EXPORT(read) {
  call_t call = call_begin(env, info);
  int fd = arg_fd(&call);
  bytes_t into = arg_slice(&call);
  return call.ok ? js_result(env, RETRY_ON_EINTR(read(fd, into.data, into.length))) : NULL;
}

EXPORT(write) {
  call_t call = call_begin(env, info);
  int fd = arg_fd(&call);
  bytes_t from = arg_slice(&call);
  return call.ok ? js_result(env, RETRY_ON_EINTR(write(fd, from.data, from.length))) : NULL;
}

// The kernel stores the file's new offset in `offset` within the same system call. So a kill cannot come between moving
// the bytes and recording how many were moved.
EXPORT(splice) {
  call_t call = call_begin(env, info);
  int from = arg_fd(&call);
  int to = arg_fd(&call);
  size_t length = (size_t)arg_integer(&call, 0, INT32_MAX);
  bytes_t offset = arg_array(&call, napi_uint32_array);
  call_require(&call, offset.length == 0 || offset.length == 2, "expected no offset, or its two halves");
  if (!call.ok) return NULL;
  int64_t *at = offset.length ? (int64_t *)offset.data : NULL;
  return js_result(env, RETRY_ON_EINTR(splice(from, NULL, to, at, length, SPLICE_F_NONBLOCK)));
}

EXPORT(setInherited) {
  call_t call = call_begin(env, info);
  int fd = arg_fd(&call);
  int64_t inherited = arg_integer(&call, 0, 1);
  return call.ok ? js_result(env, fcntl(fd, F_SETFD, inherited ? 0 : FD_CLOEXEC)) : NULL;
}

EXPORT(pipe) {
  (void)info;
  int ends[2];
  if (pipe2(ends, O_CLOEXEC) < 0) return js_result(env, -1);
  return js_numbers(env, (double[]){ends[0], ends[1]}, 2);
}

EXPORT(pipeSize) {
  call_t call = call_begin(env, info);
  int fd = arg_fd(&call);
  int size = (int)arg_integer(&call, 0, INT32_MAX);
  return call.ok ? js_result(env, fcntl(fd, size ? F_SETPIPE_SZ : F_GETPIPE_SZ, size)) : NULL;
}

// Whether an empty pipe is at end of file. tee() reports that as a read would, but consumes nothing if bytes have just
// arrived.
static bool at_end_of_file(int fd) {
  int copy[2];
  if (pipe2(copy, O_CLOEXEC) < 0) return false;
  bool ended = tee(fd, copy[1], 1, SPLICE_F_NONBLOCK) == 0;
  close(copy[0]);
  close(copy[1]);
  return ended;
}

EXPORT(pipeState) {
  call_t call = call_begin(env, info);
  struct pollfd pipe = {.fd = arg_fd(&call)};
  if (!call.ok) return NULL;
  // The writer is checked before the byte count. In the other order, a writer could write and close in between, and the
  // pipe would be reported as empty and finished while it held data.
  int unread;
  if (RETRY_ON_EINTR(poll(&pipe, 1, 0)) < 0 || ioctl(pipe.fd, FIONREAD, &unread) < 0) return js_result(env, -1);
  // A named pipe that was opened after its last writer had gone never shows POLLHUP.
  bool no_writer = (pipe.revents & POLLHUP) || (unread == 0 && at_end_of_file(pipe.fd));
  return js_numbers(env, (double[]){unread, !no_writer}, 2);
}

// Without IUTF8, erasing a multi-byte character removes only its last byte from the line.
static int use_utf8(int fd) {
  struct termios modes;
  if (tcgetattr(fd, &modes) < 0) return -1;
  modes.c_iflag |= IUTF8;
  return tcsetattr(fd, TCSANOW, &modes);
}

EXPORT(openPty) {
  call_t call = call_begin(env, info);
  struct winsize size = arg_size(&call);
  if (!call.ok) return NULL;
  int locked = 0, slave;
  int master = open("/dev/ptmx", PTY_FLAGS);
  if (master < 0) return js_result(env, -1);
  if (ioctl(master, TIOCSPTLCK, &locked) < 0 || ioctl(master, TIOCSWINSZ, &size) < 0 || use_utf8(master) < 0 ||
      (slave = ioctl(master, TIOCGPTPEER, PTY_FLAGS)) < 0) {
    int error = errno;
    close(master);
    return js_number(env, -error);
  }
  return js_numbers(env, (double[]){master, slave}, 2);
}

EXPORT(openPtySlave) {
  call_t call = call_begin(env, info);
  int master = arg_fd(&call);
  return call.ok ? js_result(env, ioctl(master, TIOCGPTPEER, PTY_FLAGS)) : NULL;
}

EXPORT(resizePty) {
  call_t call = call_begin(env, info);
  int fd = arg_fd(&call);
  struct winsize size = arg_size(&call);
  return call.ok ? js_result(env, ioctl(fd, TIOCSWINSZ, &size)) : NULL;
}
