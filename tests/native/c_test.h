/* What the tests of the C interface share. They are C, as the interface's users write it. */
#ifndef OPWRIGHT_TESTS_C_TEST_H_
#define OPWRIGHT_TESTS_C_TEST_H_

#include <opwright/opwright.h>

#define LENGTH(array) (sizeof(array) / sizeof((array)[0]))
#define SHAPE(...)                                           \
  (int32_t)LENGTH(((int64_t[]){__VA_ARGS__})), (int64_t[]) { \
    __VA_ARGS__                                              \
  }
#define FLOATS(...) (float[]){__VA_ARGS__}, LENGTH(((float[]){__VA_ARGS__}))
#define VALUES(...) (opwright_value[]){__VA_ARGS__}, LENGTH(((opwright_value[]){__VA_ARGS__}))

#define CHECK(condition) check((condition) != 0, #condition, __FILE__, __LINE__)
#define OK(call) CHECK((call) == OPWRIGHT_OK)
/** The call fails with this status, and its message holds `text`. */
#define FAILS(call, status, text) CHECK(failed_with(call, status, text))

/** Ends the program unless it holds. */
void check(int holds, const char* condition, const char* file, int line);
int failed_with(opwright_status found, opwright_status wanted, const char* text);

/** Gives the handle back, and releases it when the test ends. */
void* kept(void* handle);

/* These keep the handles that they give. */
opwright_tensor* floats(int32_t rank, const int64_t* shape, const float* elements, size_t count);
opwright_op* library_op(const char* name);
opwright_op* parsed_op(const char* definition);
opwright_list* run(const opwright_op* op, const opwright_value* arguments, size_t count);
opwright_tensor* item(const opwright_list* list, size_t index);

int holds_floats(const opwright_tensor* tensor, const float* elements, size_t count);
int has_shape(const opwright_tensor* tensor, int32_t rank, const int64_t* shape);

void run_test(const char* name, void (*test)(void));
#define RUN(test) run_test(#test, test)

void test_calls(void);
void test_misuse(void);
void test_tensors(void);
void test_version_1(void);

#endif /* OPWRIGHT_TESTS_C_TEST_H_ */
