// Makes file system calls on a thread pool of its own, with a chosen user's credentials for each job. A call can hang
// in the kernel (on a dead NFS or FUSE mount), and must stall neither the event loop nor libuv's four workers, which
// Node also waits for when it exits.
//
// A job is a list of steps, and most steps are one system call. A plain job runs its list once and reports each step's
// result. A table job runs the same list once for each of its rows, with different arguments, and reports one result
// for each row. src/file-calls.ts builds plain jobs, and src/file-rows.ts builds table jobs.
#include "addon.h"
#include "shared.h"
#include "thread.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

// When this many calls hang at once, new jobs wait in the queue.
#define MAX_THREADS 256
#define THREAD_STACK_BYTES (128 * 1024)
#define IDLE_SECONDS 5
#define CALL_ARGUMENTS 5

// The steps that are not one system call. See `take_step`.
enum { KEEP_RESULT = -1, MARK = -2, REQUIRE_RESULT = -3, REQUIRE_SAME = -4, LINK_OPEN_FILE = -5 };

#define SYSTEM_CALL(name) SYS_##name,
#define HELPER_STEP(name) name,
static const long NUMBERS[] = {FILE_STEPS(SYSTEM_CALL, HELPER_STEP)};

typedef struct {
  long number, arguments[CALL_ARGUMENTS], result;
} step_t;

typedef struct job {
  struct job *next;
  napi_threadsafe_function done;
  // Keeps alive the memory that the steps point to.
  napi_ref pinned;
  // Nothing, or a uid, a gid and the groups.
  uint32_t *credentials;
  size_t credential_count;
  bool keep_going;
  // The number of rows of a table job, or 0 for a plain job.
  uint32_t rows;
  uint32_t count, made;
  step_t steps[];
} job_t;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t work = PTHREAD_COND_INITIALIZER;
static job_t *queued, **queue_end = &queued;
static int threads, unfinished;

// Switches this thread to the job's user. The raw system calls affect only this thread, while libc's wrappers would
// affect all threads. The effective uid is changed, and not just the fsuid, because /proc/sys checks the effective uid
// and because changing it drops every capability. The real and saved uids stay, so that the user cannot signal the
// thread.
static int become(const job_t *job) {
  const uint32_t *ids = job->credentials;
  if (syscall(SYS_setgroups, job->credential_count - 2, ids + 2) < 0 || syscall(SYS_setresgid, -1, ids[1], -1) < 0) {
    return -1;
  }
  return (int)syscall(SYS_setresuid, -1, ids[0], -1);
}

static void fail_calls(job_t *job, int error) {
  while (job->made < job->count) job->steps[job->made++].result = -error;
}

// Before Linux 6.10, linkat with AT_EMPTY_PATH fails with ENOENT unless the caller has a capability. The fallback
// through /proc is slower.
static int link_open_file(int fd, int dir, const char *path) {
  if (linkat(fd, "", dir, path, AT_EMPTY_PATH) == 0) return 0;
  if (errno != ENOENT) return -1;
  char through[32];
  snprintf(through, sizeof through, "/proc/self/fd/%d", fd);
  return linkat(AT_FDCWD, through, dir, path, AT_SYMLINK_FOLLOW);
}

// Runs one step, and returns its result or minus an errno. `earlier` is the result of the previous step. Every signal
// is blocked on this thread, so no call fails with EINTR.
static long take_step(const step_t *step, long earlier) {
  const long *a = step->arguments;
  switch (step->number) {
    case KEEP_RESULT:
      *(volatile int32_t *)a[0] = (int32_t)earlier;
      return earlier;
    case MARK:
      *(volatile uint8_t *)a[0] = (uint8_t)a[1];
      return earlier;
    case REQUIRE_RESULT:
      return earlier == a[0] ? earlier : -ECANCELED;
    case REQUIRE_SAME:
      return memcmp((char *)a[0] + a[2], (char *)a[1] + a[2], (size_t)(a[3] - a[2])) == 0 ? earlier : -ECANCELED;
    case LINK_OPEN_FILE:
      return link_open_file((int)a[0], (int)a[1], (char *)a[2]) < 0 ? -errno : 0;
    default: {
      long result = syscall(step->number, a[0], a[1], a[2], a[3], a[4]);
      return result < 0 ? -errno : result;
    }
  }
}

// Runs one row of a table job, up to its first failure. Then it closes the file that the row opened, and stores the
// row's result in the row's first step.
static void make_row(step_t *steps, uint32_t count) {
  long result = 0, opened = -1;
  for (step_t *step = steps; step < steps + count && result >= 0; step++) {
    if (step->arguments[0] == OPENED) step->arguments[0] = opened;
    result = take_step(step, result);
    if (step->number == SYS_openat && opened < 0) opened = result;
  }
  if (opened >= 0) close((int)opened);
  steps->result = result;
}

static void make_calls(job_t *job) {
  if (job->rows) {
    uint32_t width = job->count / job->rows;
    for (; job->made < job->count; job->made += width) make_row(&job->steps[job->made], width);
    return;
  }
  for (long result = 0; job->made < job->count && (result >= 0 || job->keep_going);) {
    step_t *step = &job->steps[job->made++];
    result = step->result = take_step(step, result);
  }
}

// Runs a job as its user. Returns false if the thread could not restore its own credentials afterwards.
static bool run(job_t *job) {
  if (!job->credential_count) {
    make_calls(job);
    return true;
  }
  bool usable = true;
  uid_t uid = geteuid();
  gid_t gid = getegid();
  int count = getgroups(0, NULL);
  gid_t *groups = malloc(((size_t)count + 1) * sizeof *groups);
  // Setting the current groups changes nothing, but proves that the thread will be allowed to restore them.
  if (!groups || getgroups(count, groups) < 0 || syscall(SYS_setgroups, count, groups) < 0) {
    fail_calls(job, errno);
  } else {
    if (become(job) == 0) make_calls(job);
    else fail_calls(job, errno);
    // Restore the credentials. If that fails, the thread must run no later job, which would have this user's rights.
    if (syscall(SYS_setresuid, -1, uid, -1) < 0 || syscall(SYS_setresgid, -1, gid, -1) < 0 ||
        syscall(SYS_setgroups, count, groups) < 0) {
      usable = false;
    }
  }
  free(groups);
  return usable;
}

static void report(napi_env env, napi_value callback, void *context, void *data) {
  (void)context;
  job_t *job = data;
  napi_value results;
  uint32_t width = job->rows ? job->count / job->rows : 1;
  if (env && napi_create_array_with_length(env, job->made / width, &results) == napi_ok) {
    for (uint32_t i = 0; i < job->made / width; i++) {
      napi_set_element(env, results, i, js_number(env, (double)job->steps[i * width].result));
    }
    napi_delete_reference(env, job->pinned);
    napi_call_function(env, callback, callback, 1, &results, NULL);
  }
  free(job);
}

static void *serve(void *unused) {
  pthread_mutex_lock(&lock);
  for (bool usable = true; usable || queued;) {
    struct timespec until;
    clock_gettime(CLOCK_REALTIME, &until);
    until.tv_sec += IDLE_SECONDS;
    while (!queued && pthread_cond_timedwait(&work, &lock, &until) != ETIMEDOUT) continue;
    job_t *job = queued;
    // The last thread never exits, because a guest that has run out of processes could not create another.
    if (!job && threads == 1) continue;
    if (!job) break;
    if (!(queued = job->next)) queue_end = &queued;
    pthread_mutex_unlock(&lock);

    if (usable) usable = run(job);
    else fail_calls(job, EPERM);

    pthread_mutex_lock(&lock);
    unfinished--;
    napi_threadsafe_function done = job->done;
    pthread_mutex_unlock(&lock);
    if (napi_call_threadsafe_function(done, job, napi_tsfn_nonblocking) == napi_ok) {
      napi_release_threadsafe_function(done, napi_tsfn_release);
    }
    pthread_mutex_lock(&lock);
  }
  threads--;
  pthread_mutex_unlock(&lock);
  return unused;
}

static int add_thread(void) {
  int error = thread_start(serve, THREAD_STACK_BYTES);
  if (!error) threads++;
  return error;
}

static int submit(job_t *job) {
  pthread_mutex_lock(&lock);
  int error = unfinished >= threads && threads < MAX_THREADS ? add_thread() : 0;
  if (threads) {
    error = 0;
    *queue_end = job;
    queue_end = &job->next;
    unfinished++;
  }
  pthread_mutex_unlock(&lock);
  pthread_cond_signal(&work);
  return error;
}

// Reads an integer, or the address of a typed array.
static bool read_value(napi_env env, napi_value value, long *into) {
  int64_t number;
  void *data;
  if (napi_get_value_int64(env, value, &number) == napi_ok) *into = number;
  else if (napi_get_typedarray_info(env, value, NULL, NULL, &data, NULL, NULL) == napi_ok) *into = (intptr_t)data;
  else return false;
  return true;
}

// Reads argument `index` of a step for each of `rows` rows, whose steps lie `width` apart. The JavaScript value is one
// value for all rows, an array with a value for each row, or `{ memory, offsets }`, which gives each row its own part
// of `memory`.
static bool read_argument(napi_env env, napi_value value, step_t *step, uint32_t index, uint32_t rows, uint32_t width) {
  long base = 0;
  if (read_value(env, value, &base)) {
    for (uint32_t row = 0; row < rows; row++) step[row * width].arguments[index] = base;
    return true;
  }
  bool is_array;
  napi_value item;
  if (napi_is_array(env, value, &is_array) != napi_ok) return false;
  if (is_array) {
    for (uint32_t row = 0; row < rows; row++) {
      if (napi_get_element(env, value, row, &item) != napi_ok ||
          !read_value(env, item, &step[row * width].arguments[index])) {
        return false;
      }
    }
    return true;
  }
  napi_typedarray_type type;
  size_t length;
  void *offsets;
  if (napi_get_named_property(env, value, "memory", &item) != napi_ok || !read_value(env, item, &base) ||
      napi_get_named_property(env, value, "offsets", &item) != napi_ok ||
      napi_get_typedarray_info(env, item, &type, &length, &offsets, NULL, NULL) != napi_ok ||
      type != napi_uint32_array || length < rows) {
    return false;
  }
  for (uint32_t row = 0; row < rows; row++) step[row * width].arguments[index] = base + ((uint32_t *)offsets)[row];
  return true;
}

// Reads `[index into NUMBERS, ...arguments]`.
static bool read_step(napi_env env, napi_value list, step_t *step, uint32_t rows, uint32_t width) {
  uint32_t length, index;
  napi_value value;
  if (napi_get_array_length(env, list, &length) != napi_ok || length > CALL_ARGUMENTS + 1 ||
      napi_get_element(env, list, 0, &value) != napi_ok || napi_get_value_uint32(env, value, &index) != napi_ok ||
      index >= sizeof NUMBERS / sizeof *NUMBERS) {
    return false;
  }
  for (uint32_t row = 0; row < rows; row++) step[row * width].number = NUMBERS[index];
  for (uint32_t i = 1; i < length; i++) {
    if (napi_get_element(env, list, i, &value) != napi_ok || !read_argument(env, value, step, i - 1, rows, width)) {
      return false;
    }
  }
  return true;
}

EXPORT(fileCalls) {
  call_t call = call_begin(env, info);
  napi_value steps = call.values[call.next++];
  uint32_t width = 0;
  call_require(&call, napi_get_array_length(env, steps, &width) == napi_ok, "expected a list of calls");
  uint32_t rows = (uint32_t)arg_integer(&call, 0, width ? MAX_ROWS : 0);
  uint32_t repeats = rows ? rows : 1, count = repeats * width;
  bytes_t credentials = arg_array(&call, napi_uint32_array);
  bool keep_going = arg_integer(&call, 0, 1);
  napi_value callback = arg_function(&call);
  call_require(&call, credentials.length != 1, "expected a uid and a gid");
  if (!call.ok) return NULL;

  job_t *job = calloc(1, sizeof *job + count * sizeof(step_t) + credentials.length * sizeof(uint32_t));
  if (!job) return js_number(env, -ENOMEM);
  job->rows = rows;
  job->count = count;
  job->keep_going = keep_going;
  job->credentials = (uint32_t *)(job->steps + count);
  job->credential_count = credentials.length;
  if (credentials.length) memcpy(job->credentials, credentials.data, credentials.length * sizeof(uint32_t));
  for (uint32_t i = 0; i < width && call.ok; i++) {
    napi_value list;
    call_require(&call,
                 napi_get_element(env, steps, i, &list) == napi_ok &&
                     read_step(env, list, &job->steps[i], repeats, width),
                 "expected a call's number and its arguments");
  }

  int error = ENOMEM;
  napi_value name;
  if (call.ok && napi_create_string_latin1(env, "fileCalls", NAPI_AUTO_LENGTH, &name) == napi_ok &&
      napi_create_reference(env, steps, 1, &job->pinned) == napi_ok) {
    if (napi_create_threadsafe_function(env, callback, NULL, name, 0, 1, NULL, NULL, NULL, report, &job->done) ==
        napi_ok) {
      error = submit(job);
      if (error) napi_release_threadsafe_function(job->done, napi_tsfn_release);
    }
    if (error) napi_delete_reference(env, job->pinned);
  }
  if (error) free(job);
  return call.ok ? js_number(env, -error) : NULL;
}
