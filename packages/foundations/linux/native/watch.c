// Tells JavaScript when a descriptor is ready, from Node's own event loop.
#include "addon.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <uv.h>

typedef struct {
  napi_env env;
  napi_ref callback;
  napi_async_context context;
  struct watcher **by_fd;
  size_t capacity;
} watchers_t;

typedef struct watcher {
  uv_poll_t poll;
  watchers_t *all;
  int fd;
} watcher_t;

static watchers_t *watchers_of(napi_env env) {
  void *all = NULL;
  napi_get_instance_data(env, &all);
  return all;
}

static void on_poll(uv_poll_t *poll, int status, int events) {
  watcher_t *watcher = (watcher_t *)poll;
  watchers_t *all = watcher->all;
  napi_env env = all->env;
  napi_handle_scope scope;
  if (napi_open_handle_scope(env, &scope) != napi_ok) return;
  napi_value callback, error;
  napi_value arguments[] = {js_number(env, watcher->fd), js_number(env, status < 0 ? -1 : events)};
  napi_get_reference_value(env, all->callback, &callback);
  if (napi_make_callback(env, all->context, callback, callback, 2, arguments, NULL) == napi_pending_exception &&
      napi_get_and_clear_last_exception(env, &error) == napi_ok) {
    napi_fatal_exception(env, error);
  }
  napi_close_handle_scope(env, scope);
}

static void on_closed(uv_handle_t *handle) { free(handle); }

static void forget(watchers_t *all, size_t fd) {
  if (!all || fd >= all->capacity || !all->by_fd[fd]) return;
  uv_close((uv_handle_t *)all->by_fd[fd], on_closed);
  all->by_fd[fd] = NULL;
}

static void on_teardown(void *data) {
  watchers_t *all = data;
  for (size_t fd = 0; fd < all->capacity; fd++) forget(all, fd);
  free(all->by_fd);
  free(all);
}

static int add_watcher(watchers_t *all, int fd) {
  if ((size_t)fd >= all->capacity) {
    if (fcntl(fd, F_GETFD) < 0) return -errno;
    size_t capacity = (size_t)fd * 2 + 1;
    watcher_t **grown = realloc(all->by_fd, capacity * sizeof *grown);
    if (!grown) return -ENOMEM;
    memset(grown + all->capacity, 0, (capacity - all->capacity) * sizeof *grown);
    all->by_fd = grown;
    all->capacity = capacity;
  }
  if (all->by_fd[fd]) return 0;
  uv_loop_t *loop;
  if (napi_get_uv_event_loop(all->env, &loop) != napi_ok) return -EINVAL;
  watcher_t *watcher = malloc(sizeof *watcher);
  // This also makes the descriptor non-blocking.
  int error = watcher ? uv_poll_init(loop, &watcher->poll, fd) : -ENOMEM;
  if (error) {
    free(watcher);
    return error;
  }
  watcher->all = all;
  watcher->fd = fd;
  all->by_fd[fd] = watcher;
  return 0;
}

EXPORT(onReady) {
  call_t call = call_begin(env, info);
  napi_value callback = arg_function(&call);
  call_require(&call, !watchers_of(env), "the callback is already set");
  if (!call.ok) return NULL;
  watchers_t *all = calloc(1, sizeof *all);
  if (!all) return js_number(env, -ENOMEM);
  napi_value name;
  all->env = env;
  napi_create_string_latin1(env, "watch", NAPI_AUTO_LENGTH, &name);
  napi_create_reference(env, callback, 1, &all->callback);
  napi_async_init(env, callback, name, &all->context);
  napi_set_instance_data(env, all, NULL, NULL);
  napi_add_env_cleanup_hook(env, on_teardown, all);
  return js_number(env, 0);
}

EXPORT(watch) {
  call_t call = call_begin(env, info);
  int fd = arg_fd(&call);
  int events = (int)arg_integer(&call, 0, UV_READABLE | UV_WRITABLE | UV_DISCONNECT);
  watchers_t *all = watchers_of(env);
  call_require(&call, all, "set the callback first");
  if (!call.ok) return NULL;
  int error = add_watcher(all, fd);
  return js_number(env, error ? error : uv_poll_start(&all->by_fd[fd]->poll, events, on_poll));
}

EXPORT(close) {
  call_t call = call_begin(env, info);
  int fd = arg_fd(&call);
  if (!call.ok) return NULL;
  forget(watchers_of(env), (size_t)fd);
  return js_result(env, close(fd));
}
