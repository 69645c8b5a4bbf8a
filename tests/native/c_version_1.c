/* What programs that were built against version 1 of the interface rely on. Never edit a number. */

#include <string.h>

#include "c_test.h"

static void the_layouts_are_fixed(void) {
  CHECK(sizeof(opwright_view) == 32 && offsetof(opwright_view, dtype) == 8 &&
        offsetof(opwright_view, rank) == 12 && offsetof(opwright_view, shape) == 16 &&
        offsetof(opwright_view, strides) == 24);
  CHECK(sizeof(opwright_value) == 24 && offsetof(opwright_value, kind) == 8 &&
        offsetof(opwright_value, count) == 12 && offsetof(opwright_value, as) == 16);
  CHECK(sizeof(opwright_wrt) == 16 && offsetof(opwright_wrt, flags) == 8);
  /* Only the library makes these three, so they may grow at the end. */
  CHECK(offsetof(opwright_error, message) == 8 && offsetof(opwright_error, cause) == 16 &&
        offsetof(opwright_error, file) == 24 && offsetof(opwright_error, line) == 32 &&
        offsetof(opwright_error, column) == 36);
  CHECK(offsetof(opwright_parameter, kind) == 8 && offsetof(opwright_parameter, annotation) == 16 &&
        offsetof(opwright_parameter, default_value) == 24);
  CHECK(offsetof(opwright_signature, docstring) == 8 &&
        offsetof(opwright_signature, returns) == 16 && offsetof(opwright_signature, source) == 24 &&
        offsetof(opwright_signature, parameter_count) == 32 &&
        offsetof(opwright_signature, parameters) == 40);
}

static void counts_from(int first, const int* constants, size_t count) {
  for (size_t i = 0; i < count; ++i) CHECK(constants[i] == first + (int)i);
}
#define COUNTS_FROM(first, ...) \
  counts_from(first, (int[]){__VA_ARGS__}, LENGTH(((int[]){__VA_ARGS__})))

static void the_constants_are_fixed(void) {
  COUNTS_FROM(0, OPWRIGHT_OK, OPWRIGHT_COMPILE_ERROR, OPWRIGHT_VALUE_ERROR, OPWRIGHT_TYPE_ERROR,
              OPWRIGHT_INDEX_ERROR, OPWRIGHT_ZERO_DIVISION_ERROR, OPWRIGHT_MEMORY_ERROR,
              OPWRIGHT_INTERNAL_ERROR, OPWRIGHT_USAGE_ERROR, OPWRIGHT_HOOK_ERROR);
  COUNTS_FROM(1, OPWRIGHT_BOOL, OPWRIGHT_INT8, OPWRIGHT_INT16, OPWRIGHT_INT32, OPWRIGHT_INT64,
              OPWRIGHT_UINT8, OPWRIGHT_UINT32, OPWRIGHT_FLOAT16, OPWRIGHT_BFLOAT16,
              OPWRIGHT_FLOAT32, OPWRIGHT_FLOAT64);
  COUNTS_FROM(0, OPWRIGHT_NONE_VALUE, OPWRIGHT_BOOL_VALUE, OPWRIGHT_INT_VALUE, OPWRIGHT_FLOAT_VALUE,
              OPWRIGHT_STRING_VALUE, OPWRIGHT_DTYPE_VALUE, OPWRIGHT_TUPLE_VALUE,
              OPWRIGHT_TENSOR_VALUE);
  COUNTS_FROM(0, OPWRIGHT_TENSOR_PARAMETER, OPWRIGHT_OPTIONAL_TENSOR_PARAMETER,
              OPWRIGHT_TENSOR_LIST_PARAMETER, OPWRIGHT_INT_PARAMETER, OPWRIGHT_FLOAT_PARAMETER,
              OPWRIGHT_ATTRIBUTE_PARAMETER);
  COUNTS_FROM(1, OPWRIGHT_FORWARD_ONLY, OPWRIGHT_ALLOW_UNREPLACED);
  COUNTS_FROM(1, OPWRIGHT_ROW_SPARSE);
  COUNTS_FROM(-1, OPWRIGHT_UNKNOWN_SIZE);
  CHECK(opwright_abi_version() == OPWRIGHT_ABI_VERSION);
}

static void the_library_means_the_same_dtypes(void) {
  const char* names[] = {"bool",   "int8",    "int16",    "int32",   "int64",  "uint8",
                         "uint32", "float16", "bfloat16", "float32", "float64"};
  const size_t sizes[] = {1, 1, 2, 4, 8, 1, 4, 2, 2, 4, 8};
  for (opwright_dtype dtype = 1; dtype <= 11; ++dtype) {
    CHECK(strcmp(opwright_dtype_name(dtype), names[dtype - 1]) == 0);
    CHECK(opwright_dtype_size(dtype) == sizes[dtype - 1]);
  }
  CHECK(opwright_dtype_name(0) == NULL && opwright_dtype_size(1000) == 0);
}

void test_version_1(void) {
  RUN(the_layouts_are_fixed);
  RUN(the_constants_are_fixed);
  RUN(the_library_means_the_same_dtypes);
}
