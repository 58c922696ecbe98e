// Registers the addon's functions, and converts values between JavaScript and C.
#include "addon.h"

#include <errno.h>

call_t call_begin(napi_env env, napi_callback_info info) {
  call_t call = {.env = env};
  size_t count = MAX_ARGUMENTS;
  call.ok = napi_get_cb_info(env, info, &count, call.values, NULL, NULL) == napi_ok;
  return call;
}

void call_require(call_t *call, bool condition, const char *message) {
  if (condition || !call->ok) return;
  call->ok = false;
  napi_throw_type_error(call->env, NULL, message);
}

int64_t arg_integer(call_t *call, int64_t min, int64_t max) {
  double value = 0;
  bool valid = napi_get_value_double(call->env, call->values[call->next++], &value) == napi_ok &&
               value >= (double)min && value <= (double)max && value == (double)(int64_t)value;
  call_require(call, valid, "expected an integer in range");
  return valid ? (int64_t)value : min;
}

int arg_fd(call_t *call) { return (int)arg_integer(call, 0, INT32_MAX); }

bytes_t arg_array(call_t *call, napi_typedarray_type type) {
  napi_typedarray_type actual;
  void *data = NULL;
  size_t length = 0;
  napi_status status = napi_get_typedarray_info(call->env, call->values[call->next++], &actual, &length,
                                                &data, NULL, NULL);
  call_require(call, status == napi_ok && actual == type, "expected a typed array of another kind");
  return call->ok ? (bytes_t){data, length} : (bytes_t){NULL, 0};
}

napi_value arg_function(call_t *call) {
  napi_value value = call->values[call->next++];
  napi_valuetype type;
  call_require(call, napi_typeof(call->env, value, &type) == napi_ok && type == napi_function,
               "expected a function");
  return value;
}

napi_value js_number(napi_env env, double value) {
  napi_value result = NULL;
  // Small integers need no heap allocation.
  if (value >= INT32_MIN && value <= INT32_MAX && value == (int32_t)value) {
    napi_create_int32(env, (int32_t)value, &result);
  } else {
    napi_create_double(env, value, &result);
  }
  return result;
}

napi_value js_numbers(napi_env env, const double *values, size_t count) {
  napi_value array = NULL;
  if (napi_create_array_with_length(env, count, &array) != napi_ok) return NULL;
  for (size_t i = 0; i < count; i++) napi_set_element(env, array, (uint32_t)i, js_number(env, values[i]));
  return array;
}

napi_value js_result(napi_env env, long result) { return js_number(env, result < 0 ? -errno : result); }

NAPI_MODULE_INIT() {
#define DESCRIBE(name) {.utf8name = #name, .method = export_##name, .attributes = napi_enumerable},
  const napi_property_descriptor functions[] = {EXPORTS(DESCRIBE)};
  napi_define_properties(env, exports, sizeof functions / sizeof *functions, functions);
  return exports;
}
