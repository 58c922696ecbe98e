// Talking to the init system, setting the clock, and keeping pages in memory.
#include "addon.h"

#include <errno.h>
#include <malloc.h>
#include <stddef.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <time.h>
#include <unistd.h>

EXPORT(sendDatagram) {
  call_t call = call_begin(env, info);
  bytes_t path = arg_array(&call, napi_uint8_array);
  bytes_t message = arg_array(&call, napi_uint8_array);
  if (!call.ok) return NULL;
  struct sockaddr_un address = {.sun_family = AF_UNIX};
  if (path.length == 0 || path.length > sizeof address.sun_path) return js_number(env, -EINVAL);
  memcpy(address.sun_path, path.data, path.length);
  int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
  if (fd < 0) return js_result(env, -1);
  socklen_t length = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + path.length);
  napi_value result =
      js_result(env, sendto(fd, message.data, message.length, MSG_DONTWAIT, (struct sockaddr *)&address, length));
  close(fd);
  return result;
}

EXPORT(setClock) {
  call_t call = call_begin(env, info);
  struct timespec time;
  time.tv_sec = arg_integer(&call, 0, 1LL << 40);
  time.tv_nsec = arg_integer(&call, 0, 999999999);
  return call.ok ? js_result(env, clock_settime(CLOCK_REALTIME, &time)) : NULL;
}

EXPORT(lockPages) {
  call_t call = call_begin(env, info);
  int64_t address = arg_integer(&call, 0, 1LL << 52);
  int64_t length = arg_integer(&call, 0, 1LL << 52);
  return call.ok ? js_result(env, syscall(SYS_mlock2, address, length, MLOCK_ONFAULT)) : NULL;
}

EXPORT(trimHeap) {
  (void)info;
#ifdef __GLIBC__
  malloc_trim(0);
#endif
  return js_number(env, 0);
}
