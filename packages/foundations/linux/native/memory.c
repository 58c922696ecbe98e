// Shared memory in a memfd, which another process can map after this one has died.
#include "addon.h"

#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

EXPORT(memoryCreate) {
  (void)info;
  return js_result(env, memfd_create("guestwire", MFD_CLOEXEC));
}

// The mapping is never unmapped, because a child that is being started may write to it even after JavaScript has
// dropped the buffer.
EXPORT(memoryMap) {
  call_t call = call_begin(env, info);
  int fd = arg_fd(&call);
  off_t offset = arg_integer(&call, 0, 1LL << 52);
  size_t length = (size_t)arg_integer(&call, 1, INT32_MAX);
  if (!call.ok) return NULL;
  void *memory = mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_SHARED, fd, offset);
  if (memory == MAP_FAILED) return js_result(env, -1);
  napi_value buffer = NULL;
  napi_create_external_arraybuffer(env, memory, length, NULL, NULL, &buffer);
  return buffer;
}

EXPORT(memoryRelease) {
  call_t call = call_begin(env, info);
  bytes_t range = arg_array(&call, napi_uint8_array);
  if (!call.ok) return NULL;
  // A partial page is refused, because the kernel would round the length up and clear the bytes that follow the range.
  if (range.length % (size_t)getpagesize()) return js_number(env, -EINVAL);
  return js_result(env, madvise(range.data, range.length, MADV_REMOVE));
}
