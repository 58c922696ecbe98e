// Sends and receives packets, with file descriptors attached, on a non-blocking Unix socket. The last argument of each
// function is how many milliseconds it may block.
#include "addon.h"
#include "shared.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

typedef union {
  struct cmsghdr header;
  char space[CMSG_SPACE(MAX_DESCRIPTORS * sizeof(int))];
} control_t;

static bool became_ready(int fd, short events, int wait_ms) {
  if (errno != EAGAIN || wait_ms == 0) return false;
  bool ready = poll(&(struct pollfd){.fd = fd, .events = events}, 1, wait_ms) > 0;
  errno = EAGAIN;
  return ready;
}

EXPORT(sendMessage) {
  call_t call = call_begin(env, info);
  int fd = arg_fd(&call);
  bytes_t words = arg_array(&call, napi_float64_array);
  bytes_t fds = arg_array(&call, napi_int32_array);
  int wait_ms = (int)arg_integer(&call, 0, INT32_MAX);
  call_require(&call, fds.length <= MAX_DESCRIPTORS, "expected fewer descriptors");
  if (!call.ok) return NULL;
  control_t control;
  struct iovec data = {words.data, words.length * sizeof(double)};
  struct msghdr message = {.msg_iov = &data, .msg_iovlen = 1};
  if (fds.length) {
    size_t bytes = fds.length * sizeof(int);
    memset(&control, 0, CMSG_SPACE(bytes));
    control.header = (struct cmsghdr){.cmsg_len = CMSG_LEN(bytes), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    memcpy(CMSG_DATA(&control.header), fds.data, bytes);
    message.msg_control = &control;
    message.msg_controllen = CMSG_SPACE(bytes);
  }
  const int flags = MSG_DONTWAIT | MSG_NOSIGNAL;
  long result = sendmsg(fd, &message, flags);
  if (result < 0 && became_ready(fd, POLLOUT, wait_ms)) result = sendmsg(fd, &message, flags);
  return js_result(env, result);
}

// Returns the number of doubles received. Stores the number of descriptors in `fds[0]`, and the descriptors after it.
EXPORT(receiveMessage) {
  call_t call = call_begin(env, info);
  int fd = arg_fd(&call);
  bytes_t words = arg_array(&call, napi_float64_array);
  bytes_t fds = arg_array(&call, napi_int32_array);
  int wait_ms = (int)arg_integer(&call, 0, INT32_MAX);
  call_require(&call, fds.length > MAX_DESCRIPTORS, "expected room for every descriptor");
  if (!call.ok) return NULL;
  control_t control;
  struct iovec data = {words.data, words.length * sizeof(double)};
  struct msghdr message = {.msg_iov = &data, .msg_iovlen = 1, .msg_control = &control};
  message.msg_controllen = CMSG_LEN(MAX_DESCRIPTORS * sizeof(int));
  const int flags = MSG_DONTWAIT | MSG_CMSG_CLOEXEC;
  long result = recvmsg(fd, &message, flags);
  if (result < 0 && became_ready(fd, POLLIN, wait_ms)) result = recvmsg(fd, &message, flags);
  if (result < 0) return js_result(env, result);
  struct cmsghdr *rights = CMSG_FIRSTHDR(&message);
  int *list = (int *)fds.data;
  list[0] = rights && rights->cmsg_type == SCM_RIGHTS ? (int)((rights->cmsg_len - CMSG_LEN(0)) / sizeof(int)) : 0;
  if (list[0]) memcpy(list + 1, CMSG_DATA(rights), (size_t)list[0] * sizeof(int));
  return js_number(env, message.msg_flags & MSG_CTRUNC ? -EMFILE : result / (long)sizeof(double));
}
