// Setting the clock, keeping pages in memory, and how a TCP socket closes.
#include "addon.h"

#include <malloc.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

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

EXPORT(setResetOnClose) {
  call_t call = call_begin(env, info);
  int fd = (int)arg_integer(&call, 0, INT32_MAX);
  struct linger linger = {.l_onoff = (int)arg_integer(&call, 0, 1), .l_linger = 0};
  return call.ok ? js_result(env, setsockopt(fd, SOL_SOCKET, SO_LINGER, &linger, sizeof linger)) : NULL;
}
