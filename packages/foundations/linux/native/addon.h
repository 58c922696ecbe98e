// The system calls that Node lacks. A call that fails returns minus its errno; arguments of the
// wrong type or range throw. src/native.ts gives each function's signature.
#ifndef GUESTWIRE_ADDON_H
#define GUESTWIRE_ADDON_H

#include <node_api.h>
#include <stdbool.h>
#include <stdint.h>

#define MAX_ARGUMENTS 13

// A cursor over a call's arguments, which the arg_ functions read in order. After the first bad argument, `ok` is false
// and a TypeError is pending.
typedef struct {
  napi_env env;
  napi_value values[MAX_ARGUMENTS];
  size_t next;
  bool ok;
} call_t;

typedef struct {
  char *data;
  size_t length;
} bytes_t;

call_t call_begin(napi_env env, napi_callback_info info);
void call_require(call_t *call, bool condition, const char *message);
int64_t arg_integer(call_t *call, int64_t min, int64_t max);
int arg_fd(call_t *call);
// Returns the memory of a typed array of `type`. The length counts elements, not bytes.
bytes_t arg_array(call_t *call, napi_typedarray_type type);
napi_value arg_function(call_t *call);

napi_value js_number(napi_env env, double value);
napi_value js_numbers(napi_env env, const double *values, size_t count);
// Returns `result`, or minus errno if `result` is negative.
napi_value js_result(napi_env env, long result);

#define EXPORTS(X)                                                                                 \
  X(spawn) X(abortSpawn) X(execve)                                                                 \
  X(reap) X(pidfdOpen) X(pidfdSignal) X(isProcess)                                                 \
  X(sendMessage) X(receiveMessage) X(setInherited)                                                 \
  X(memoryCreate) X(memoryMap) X(memoryRelease) X(splice)                                          \
  X(onReady) X(watch) X(close)                                                                     \
  X(read) X(write) X(pipe) X(pipeSize) X(pipeState) X(openPty) X(openPtySlave) X(resizePty)        \
  X(vsockListen) X(vsockAccept) X(vsockConnect) X(socketError) X(unixSocket) X(moveDescriptor)     \
  X(listenOnLoopback) X(acceptConnection) X(stopListening) X(unixDatagramSocket)                   \
  X(hangUpResetVsock) X(reseedKernel)                                                              \
  X(setClock) X(lockPages) X(collectGarbage) X(setResetOnClose) X(widenUnixSocket) X(fileCalls)

#define EXPORT(name) napi_value export_##name(napi_env env, napi_callback_info info)
#define DECLARE(name) EXPORT(name);
EXPORTS(DECLARE)

#endif
