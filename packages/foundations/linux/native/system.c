// Sets the clock, reseeds the kernel's random generator, locks and frees memory, and sets socket options that Node
// lacks.
#include "addon.h"

#include <string.h>
#include <sys/ioctl.h>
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

// From <linux/random.h>, which a musl system may lack.
#define RNDADDENTROPY _IOW('R', 0x03, int[2])
#define RNDRESEEDCRNG _IO('R', 0x07)

EXPORT(reseedKernel) {
  call_t call = call_begin(env, info);
  int fd = arg_fd(&call);
  bytes_t seed = arg_array(&call, napi_uint8_array);
  struct {
    int credited_bits, length;
    char bytes[256];
  } entropy = {.credited_bits = 8 * (int)seed.length, .length = (int)seed.length};
  call_require(&call, seed.length <= sizeof entropy.bytes, "the seed is too long");
  if (!call.ok) return NULL;
  if (seed.length > 0) memcpy(entropy.bytes, seed.data, seed.length);
  return js_result(env, ioctl(fd, RNDADDENTROPY, &entropy) < 0 ? -1 : ioctl(fd, RNDRESEEDCRNG));
}

EXPORT(lockPages) {
  call_t call = call_begin(env, info);
  int64_t address = arg_integer(&call, 0, 1LL << 52);
  int64_t length = arg_integer(&call, 0, 1LL << 52);
  return call.ok ? js_result(env, syscall(SYS_mlock2, address, length, MLOCK_ONFAULT)) : NULL;
}

// Two functions of V8's public API for embedders, declared by their mangled C++ names. Node-API has no way to ask for a
// collection, and with --expose-gc Node rejects its own cached bytecode. The symbols are weak, so that the addon also
// loads in a runtime without them.
__attribute__((weak)) void *current_isolate(void) __asm__("_ZN2v87Isolate10GetCurrentEv");
__attribute__((weak)) void notify_memory_pressure(void *isolate, int level) __asm__(
    "_ZN2v87Isolate26MemoryPressureNotificationENS_19MemoryPressureLevelE");
#define CRITICAL_PRESSURE 2
// Only glibc has malloc_trim. The symbol is weak, so that an addon built with glibc, as the published one is, also
// loads under musl.
__attribute__((weak)) int malloc_trim(size_t keep_bytes);

EXPORT(collectGarbage) {
  (void)info;
  if (current_isolate && notify_memory_pressure) notify_memory_pressure(current_isolate(), CRITICAL_PRESSURE);
  if (malloc_trim) malloc_trim(0);
  return js_number(env, 0);
}

EXPORT(setResetOnClose) {
  call_t call = call_begin(env, info);
  int fd = (int)arg_integer(&call, 0, INT32_MAX);
  struct linger linger = {.l_onoff = (int)arg_integer(&call, 0, 1), .l_linger = 0};
  return call.ok ? js_result(env, setsockopt(fd, SOL_SOCKET, SO_LINGER, &linger, sizeof linger)) : NULL;
}

EXPORT(widenUnixSocket) {
  call_t call = call_begin(env, info);
  int fd = arg_fd(&call);
  int bytes = (int)arg_integer(&call, 1, INT32_MAX);
  int domain = 0;
  socklen_t length = sizeof domain;
  if (!call.ok) return NULL;
  int result = getsockopt(fd, SOL_SOCKET, SO_DOMAIN, &domain, &length);
  if (domain == AF_UNIX) result = setsockopt(fd, SOL_SOCKET, SO_SNDBUF, &bytes, sizeof bytes);
  return js_result(env, result);
}
