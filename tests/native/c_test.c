#include "c_test.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { kMostHandles = 256, kMostElements = 64 };

static void* handles[kMostHandles];
static size_t handle_count;

void check(int holds, const char* condition, const char* file, int line) {
  if (holds) return;
  fprintf(stderr, "%s:%d: failed: %s\nthe last error: %s\n", file, line, condition,
          opwright_last_error()->message);
  exit(1);
}

int failed_with(opwright_status found, opwright_status wanted, const char* text) {
  const opwright_error* error = opwright_last_error();
  return found == wanted && error->status == wanted && strstr(error->message, text) != NULL;
}

void* kept(void* handle) {
  CHECK(handle != NULL && handle_count < kMostHandles);
  return handles[handle_count++] = handle;
}

opwright_tensor* floats(int32_t rank, const int64_t* shape, const float* elements, size_t count) {
  opwright_tensor* tensor;
  OK(opwright_tensor_new(OPWRIGHT_FLOAT32, rank, shape, elements, &tensor));
  CHECK(holds_floats(tensor, elements, count));
  return kept(tensor);
}

opwright_op* library_op(const char* name) {
  opwright_op* op;
  OK(opwright_library_op(name, &op));
  return kept(op);
}

opwright_op* parsed_op(const char* definition) {
  char text[2048];
  opwright_module* module;
  opwright_op* op;
  const int length =
      snprintf(text, sizeof text, "import opwright as ow\nfrom opwright.lang import *\n@ow.op\n%s",
               definition);
  OK(opwright_parse(text, (size_t)length, "sample.py", &module));
  OK(opwright_module_get(module, 0, &op));
  OK(opwright_release(module));
  return kept(op);
}

opwright_list* run(const opwright_op* op, const opwright_value* arguments, size_t count) {
  opwright_list* results;
  OK(opwright_run(op, arguments, count, &results));
  return kept(results);
}

opwright_tensor* item(const opwright_list* list, size_t index) {
  opwright_tensor* tensor;
  OK(opwright_list_get(list, index, &tensor));
  return kept(tensor);
}

int holds_floats(const opwright_tensor* tensor, const float* elements, size_t count) {
  float found[kMostElements];
  CHECK(count <= kMostElements);
  OK(opwright_tensor_read(tensor, found, count * sizeof(float)));
  for (size_t i = 0; i < count; ++i) {
    if (found[i] != elements[i]) return 0;
  }
  return 1;
}

int has_shape(const opwright_tensor* tensor, int32_t rank, const int64_t* shape) {
  opwright_view view;
  OK(opwright_tensor_view(tensor, &view));
  return view.rank == rank && memcmp(view.shape, shape, rank * sizeof(int64_t)) == 0;
}

void run_test(const char* name, void (*test)(void)) {
  puts(name);
  fflush(stdout);
  test();
  /* Oldest first: what depends on a handle must keep it alive by itself. */
  for (size_t i = 0; i < handle_count; ++i) OK(opwright_release(handles[i]));
  handle_count = 0;
  CHECK(opwright_handle_count() == 0);
}

static opwright_op* held;

/* As a C++ program's globals do, it uses the library after that has run its own destructors. */
static void at_exit(void) {
  opwright_list* results;
  opwright_tensor* x;
  const int works =
      opwright_run(held, NULL, 0, &results) == OPWRIGHT_TYPE_ERROR &&
      strstr(opwright_last_error()->message, "needs a value for `x`") != NULL &&
      opwright_tensor_new(OPWRIGHT_FLOAT32, SHAPE(3), NULL, &x) == OPWRIGHT_OK &&
      opwright_run(held, VALUES(opwright_tensor_value(NULL, x)), &results) == OPWRIGHT_OK &&
      opwright_release(results) == OPWRIGHT_OK && opwright_release(x) == OPWRIGHT_OK &&
      opwright_release(held) == OPWRIGHT_OK;
  if (!works) _Exit(1);
}

int main(void) {
  atexit(at_exit);
  test_version_1();
  test_tensors();
  test_calls();
  test_misuse();
  held = parsed_op("def last(x: Tensor):\n  return x.sum()\n");
  run(held, VALUES(opwright_tensor_value(NULL, floats(SHAPE(2), FLOATS(1, 2)))));
  return 0;
}
