// AF_VSOCK stream sockets, all non-blocking.
#include "addon.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <linux/vm_sockets.h>

#define FLAGS (SOCK_NONBLOCK | SOCK_CLOEXEC)

static napi_value fd_or_error(napi_env env, int fd, bool ok) {
  int error = errno;
  if (!ok && fd >= 0) close(fd);
  return js_number(env, ok ? fd : -error);
}

EXPORT(vsockListen) {
  call_t call = call_begin(env, info);
  struct sockaddr_vm address = {.svm_family = AF_VSOCK, .svm_cid = VMADDR_CID_ANY};
  address.svm_port = (unsigned)arg_integer(&call, 0, UINT32_MAX);
  if (!call.ok) return NULL;
  int fd = socket(AF_VSOCK, SOCK_STREAM | FLAGS, 0);
  bool ok = fd >= 0 && bind(fd, (struct sockaddr *)&address, sizeof address) == 0 && listen(fd, SOMAXCONN) == 0;
  return fd_or_error(env, fd, ok);
}

EXPORT(vsockAccept) {
  call_t call = call_begin(env, info);
  int listener = arg_fd(&call);
  if (!call.ok) return NULL;
  struct sockaddr_vm peer = {0};
  socklen_t length = sizeof peer;
  int fd = accept4(listener, (struct sockaddr *)&peer, &length, FLAGS);
  return fd < 0 ? js_result(env, -1) : js_numbers(env, (double[]){fd, peer.svm_cid}, 2);
}

EXPORT(vsockConnect) {
  call_t call = call_begin(env, info);
  struct sockaddr_vm address = {.svm_family = AF_VSOCK};
  address.svm_cid = (unsigned)arg_integer(&call, 0, UINT32_MAX);
  address.svm_port = (unsigned)arg_integer(&call, 0, UINT32_MAX);
  if (!call.ok) return NULL;
  int fd = socket(AF_VSOCK, SOCK_STREAM | FLAGS, 0);
  bool ok = fd >= 0 && (connect(fd, (struct sockaddr *)&address, sizeof address) == 0 || errno == EINPROGRESS);
  return fd_or_error(env, fd, ok);
}

EXPORT(hangUpResetVsock) {
  call_t call = call_begin(env, info);
  int fd = arg_fd(&call);
  int domain = 0;
  socklen_t length = sizeof domain;
  char none;
  if (!call.ok) return NULL;
  if (getsockopt(fd, SOL_SOCKET, SO_DOMAIN, &domain, &length) < 0) return js_result(env, -1);
  bool was_reset = domain == AF_VSOCK && recv(fd, &none, 0, MSG_DONTWAIT) < 0 && errno == ENOTCONN;
  return js_result(env, was_reset ? shutdown(fd, SHUT_RDWR) : 0);
}

EXPORT(socketError) {
  call_t call = call_begin(env, info);
  int fd = arg_fd(&call);
  if (!call.ok) return NULL;
  int error = 0;
  socklen_t length = sizeof error;
  return js_number(env, getsockopt(fd, SOL_SOCKET, SO_ERROR, &error, &length) < 0 ? -errno : -error);
}

EXPORT(unixSocket) {
  (void)info;
  return js_result(env, socket(AF_UNIX, SOCK_STREAM | FLAGS, 0));
}

EXPORT(moveDescriptor) {
  call_t call = call_begin(env, info);
  int from = arg_fd(&call);
  int to = arg_fd(&call);
  return call.ok ? js_result(env, dup3(from, to, O_CLOEXEC)) : NULL;
}
