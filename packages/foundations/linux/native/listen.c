// Listening sockets as plain non-blocking descriptors. Node's own servers accept every connection at once. With these
// functions, a connection stays in the kernel's queue until the caller is able to take it.
#include "addon.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <unistd.h>

#define FLAGS (SOCK_NONBLOCK | SOCK_CLOEXEC)

EXPORT(listenOnLoopback) {
  call_t call = call_begin(env, info);
  bool ipv6 = arg_integer(&call, 0, 1);
  in_port_t port = htons((uint16_t)arg_integer(&call, 0, UINT16_MAX));
  int backlog = (int)arg_integer(&call, 0, INT32_MAX);
  if (!call.ok) return NULL;

  struct sockaddr_in four = {.sin_family = AF_INET, .sin_port = port, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
  struct sockaddr_in6 six = {.sin6_family = AF_INET6, .sin6_port = port, .sin6_addr = IN6ADDR_LOOPBACK_INIT};
  struct sockaddr *address = ipv6 ? (struct sockaddr *)&six : (struct sockaddr *)&four;
  socklen_t length = ipv6 ? sizeof six : sizeof four;
  int on = 1;
  struct linger reset_on_close = {.l_onoff = 1, .l_linger = 0};

  int fd = socket(address->sa_family, SOCK_STREAM | FLAGS, 0);
  if (fd < 0) return js_result(env, -1);
  // Accepted connections inherit these options.
  bool ok = setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) == 0 &&
            setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on) == 0 &&
            setsockopt(fd, SOL_SOCKET, SO_LINGER, &reset_on_close, sizeof reset_on_close) == 0 &&
            bind(fd, address, length) == 0 && listen(fd, backlog) == 0 && getsockname(fd, address, &length) == 0;
  if (ok) return js_numbers(env, (double[]){fd, ntohs(ipv6 ? six.sin6_port : four.sin_port)}, 2);
  int error = errno;
  close(fd);
  return js_number(env, -error);
}

EXPORT(acceptConnection) {
  call_t call = call_begin(env, info);
  int listener = arg_fd(&call);
  return call.ok ? js_result(env, accept4(listener, NULL, NULL, FLAGS)) : NULL;
}

EXPORT(stopListening) {
  call_t call = call_begin(env, info);
  int listener = arg_fd(&call);
  return call.ok ? js_result(env, shutdown(listener, SHUT_RDWR)) : NULL;
}

EXPORT(unixDatagramSocket) {
  (void)info;
  return js_result(env, socket(AF_UNIX, SOCK_DGRAM | FLAGS, 0));
}
