/* Learns the weights of a pooling op, which it defines as text, until they pick each window's
 * median.
 *
 *     cc ranked_pool.c $(pkg-config --cflags --libs opwright) -o ranked_pool
 */

#include <opwright/opwright.h>
#include <stdio.h>
#include <stdlib.h>

static const char kSource[] =
    "import opwright as ow\n"
    "from opwright.lang import Tensor, zeros\n"
    "\n"
    "@ow.op\n"
    "def error(x: Tensor, w: Tensor, wanted: Tensor, *, size: int) -> Tensor:\n"
    "    y = zeros(wanted.shape, x.dtype)\n"
    "    for i in range(len(y)):\n"
    "        ranked = sorted(x[i * size + r] for r in range(size))\n"
    "        y[i] = sum(w[k] * ranked[k] for k in range(size))\n"
    "    return ((y - wanted) ** 2).mean()\n";

enum { kSize = 3, kWindows = 256, kSteps = 200 };

static void check(opwright_status status) {
  if (status == OPWRIGHT_OK) return;
  fprintf(stderr, "%s\n", opwright_last_error()->message);
  exit(1);
}

/* A vector that views our memory, so that the op sees each change to it. */
static opwright_tensor* vector_at(float* elements, int64_t size) {
  const opwright_view view = {elements, OPWRIGHT_FLOAT32, 1, &size, NULL};
  opwright_tensor* tensor;
  check(opwright_tensor_wrap(&view, NULL, NULL, &tensor));
  return tensor;
}

static void read_first(const opwright_list* list, float* elements, size_t count) {
  opwright_tensor* tensor;
  check(opwright_list_get(list, 0, &tensor));
  check(opwright_tensor_read(tensor, elements, count * sizeof(float)));
  opwright_release(tensor);
}

/* One step of gradient descent. Gives the error before it. */
static float descend(const opwright_op* op, const opwright_value* arguments, size_t count,
                     const opwright_tensor* one, float* weights) {
  const opwright_wrt wrt = {"w", 0};
  opwright_list *results, *gradients;
  opwright_pullback* pullback;
  float error, gradient[kSize];
  check(opwright_vjp(op, arguments, count, &wrt, 1, &results, &pullback));
  check(opwright_pull_back(pullback, &one, 1, &gradients));
  read_first(results, &error, 1);
  read_first(gradients, gradient, kSize);
  for (int k = 0; k < kSize; ++k) weights[k] -= 0.5F * gradient[k];
  opwright_release(results);
  opwright_release(pullback);
  opwright_release(gradients);
  return error;
}

static float median(float a, float b, float c) {
  if ((a < b) == (b < c)) return b;
  return (b < a) == (a < c) ? a : c;
}

int main(void) {
  float signal[kWindows * kSize], medians[kWindows], weights[kSize] = {1, 0, 0};
  for (int i = 0; i < kWindows * kSize; ++i) signal[i] = 2 * (float)rand() / (float)RAND_MAX - 1;
  for (int i = 0; i < kWindows; ++i) {
    medians[i] = median(signal[kSize * i], signal[kSize * i + 1], signal[kSize * i + 2]);
  }

  opwright_module* module;
  opwright_op* op;
  opwright_tensor* one;
  check(opwright_parse(kSource, sizeof kSource - 1, "ranked_pool.py", &module));
  check(opwright_module_find(module, "error", &op));
  check(opwright_tensor_new(OPWRIGHT_FLOAT32, 0, NULL, &(float){1}, &one));
  opwright_tensor* x = vector_at(signal, kWindows * kSize);
  opwright_tensor* w = vector_at(weights, kSize);
  opwright_tensor* wanted = vector_at(medians, kWindows);
  const opwright_value arguments[] = {opwright_tensor_value("x", x), opwright_tensor_value("w", w),
                                      opwright_tensor_value("wanted", wanted),
                                      opwright_int_value("size", kSize)};

  float error = 0;
  for (int step = 0; step < kSteps; ++step) error = descend(op, arguments, 4, one, weights);
  printf("weights %.3f %.3f %.3f, error %.1e\n", weights[0], weights[1], weights[2], error);

  const void* handles[] = {module, op, one, x, w, wanted};
  for (size_t i = 0; i < sizeof handles / sizeof *handles; ++i) opwright_release(handles[i]);
  return error < 1e-6 ? 0 : 1;
}
