#include "c_test.h"

#define MISUSED(call, text) FAILS(call, OPWRIGHT_USAGE_ERROR, text)

static const char kScale[] =
    "def scale(x: Tensor, more: list[Tensor], n: int = 1, *, by=2):\n  return x * by\n";

/* Passes `bad` for the first handle of every function that takes one. */
static void refuse_everywhere(const void* bad, const char* why) {
  const opwright_signature* signature;
  const char* name;
  char* text;
  size_t size;
  int32_t flag;
  opwright_view view;
  opwright_op* op;
  opwright_tensor* tensor;
  opwright_list *list, *other;
  opwright_pullback* pullback;
  struct DLManagedTensor* managed;
  struct DLManagedTensorVersioned* versioned;
  MISUSED(opwright_tensor_view(bad, &view), why);
  MISUSED(opwright_tensor_read(bad, &size, sizeof size), why);
  MISUSED(opwright_tensor_to_dlpack(bad, &managed), why);
  MISUSED(opwright_tensor_to_dlpack_versioned(bad, &versioned), why);
  MISUSED(opwright_op_signature(bad, &signature), why);
  MISUSED(opwright_run(bad, NULL, 0, &list), why);
  MISUSED(opwright_infer(bad, NULL, 0, &list), why);
  MISUSED(opwright_vjp(bad, NULL, 0, NULL, 0, &list, &pullback), why);
  MISUSED(opwright_pull_back(bad, NULL, 0, &list), why);
  MISUSED(opwright_jvp(bad, NULL, 0, NULL, 0, &list, &other), why);
  MISUSED(opwright_adjoint(bad, NULL, 0, &op), why);
  MISUSED(opwright_explain(bad, NULL, 0, NULL, 0, &text), why);
  MISUSED(opwright_stablehlo(bad, NULL, 0, &text), why);
  MISUSED(opwright_list_size(bad, &size), why);
  MISUSED(opwright_list_is_tuple(bad, &flag), why);
  MISUSED(opwright_list_get(bad, 0, &tensor), why);
  MISUSED(opwright_list_name(bad, 0, &name), why);
  MISUSED(opwright_list_rows(bad, 0, &tensor), why);
  MISUSED(opwright_push_matmul_op(bad, 0), why);
  MISUSED(opwright_run(library_op("lbeta"), VALUES(opwright_tensor_value(NULL, bad)), &list), why);
  CHECK(!signature && !name && !text && !op && !tensor && !list && !other && !pullback);
  CHECK(!managed && !versioned);
}

static void bad_handles_are_errors(void) {
  opwright_module* module;
  opwright_op* op;
  size_t size = 0;
  refuse_everywhere(NULL, "is NULL");
  refuse_everywhere(&size, "is not a handle that opwright gave");
  OK(opwright_parse(NULL, 0, NULL, &module));
  refuse_everywhere(module, "and is a module");
  OK(opwright_release(module));
  refuse_everywhere(module, "has been released");
  MISUSED(opwright_module_size(module, &size), "`module` has been released");
  MISUSED(opwright_module_get(module, 0, &op), "`module` has been released");
  MISUSED(opwright_module_find(module, "f", &op), "`module` has been released");
  MISUSED(opwright_release(module), "has been released");
  OK(opwright_release(NULL));
  opwright_free_text(NULL);
}

static void null_pointers_are_errors(void) {
  const opwright_op* norm = library_op("reduce_euclidean_norm");
  const opwright_tensor* x = floats(SHAPE(1), FLOATS(1));
  const opwright_value argument = opwright_tensor_value(NULL, x);
  opwright_module* module;
  opwright_op* op;
  opwright_tensor* tensor;
  opwright_list *list, *other;
  opwright_pullback* pullback;
  MISUSED(opwright_parse(NULL, 3, NULL, &module), "`text` is NULL");
  MISUSED(opwright_parse("", 0, NULL, NULL), "to store a result at is NULL");
  MISUSED(opwright_library(NULL), "NULL");
  MISUSED(opwright_library_op(NULL, &op), "`name` is NULL");
  MISUSED(opwright_tensor_new(OPWRIGHT_BOOL, 0, NULL, NULL, NULL), "NULL");
  MISUSED(opwright_tensor_wrap(NULL, NULL, NULL, &tensor), "`view` is NULL");
  MISUSED(opwright_tensor_view(x, NULL), "`view` is NULL");
  MISUSED(opwright_tensor_read(x, NULL, 4), "`elements` is NULL");
  MISUSED(opwright_tensor_from_dlpack(NULL, &tensor), "`managed` is NULL");
  MISUSED(opwright_tensor_from_dlpack_versioned(NULL, &tensor), "`managed` is NULL");
  MISUSED(opwright_run(norm, NULL, 1, &list), "`arguments` is NULL");
  MISUSED(opwright_run(norm, &argument, 1, NULL), "NULL");
  MISUSED(opwright_vjp(norm, &argument, 1, NULL, 0, &list, NULL), "NULL");
  MISUSED(opwright_vjp(norm, &argument, 1, NULL, 1, &list, &pullback), "`wrt` is NULL");
  MISUSED(opwright_adjoint(norm, &(opwright_wrt){NULL, 0}, 1, &op), "name` is NULL");
  MISUSED(opwright_jvp(norm, &argument, 1, NULL, 1, &list, &other), "`tangents` is NULL");
  MISUSED(opwright_jvp(norm, &argument, 1, &argument, 1, &list, &other), "name` is NULL");
  MISUSED(opwright_thread_count(NULL), "`count` is NULL");
  MISUSED(opwright_push_matmul(NULL, NULL, NULL, 0), "`matmul` is NULL");
  MISUSED(opwright_pop_matmul(), "pushed no matmul");
  OK(opwright_vjp(norm, &argument, 1, NULL, 0, &list, &pullback));
  MISUSED(opwright_list_size(kept(list), NULL), "`size` is NULL");
  MISUSED(opwright_pull_back(kept(pullback), NULL, 1, &other), "`cotangents` is NULL");
}

/* Running and inferring must refuse a call alike. */
static void refuse_call(opwright_status status, const char* why, const opwright_value* arguments,
                        size_t count) {
  const opwright_op* op = parsed_op(kScale);
  opwright_list* list;
  FAILS(opwright_run(op, arguments, count, &list), status, why);
  FAILS(opwright_infer(op, arguments, count, &list), status, why);
}

static void calls_that_do_not_fit_are_errors(void) {
  const opwright_value x = opwright_tensor_value(NULL, floats(SHAPE(1), FLOATS(1)));
  const opwright_value more = opwright_tuple_value(NULL, NULL, 0);
  const opwright_value one = opwright_int_value(NULL, 1);
  opwright_value cycle = opwright_tuple_value("by", NULL, 1);
  opwright_value strange = opwright_none_value("by");
  const opwright_status type = OPWRIGHT_TYPE_ERROR, usage = OPWRIGHT_USAGE_ERROR;
  cycle.as.items = &cycle;
  strange.kind = 99;
  refuse_call(type, "scale() needs a value for `more`", VALUES(x));
  refuse_call(type, "takes 3 positional arguments, but got 4", VALUES(x, more, one, one));
  refuse_call(type, "has no parameter `bye`", VALUES(x, more, opwright_int_value("bye", 1)));
  refuse_call(type, "two values for `x`", VALUES(x, more, opwright_int_value("x", 1)));
  refuse_call(type, "no name after", VALUES(x, opwright_int_value("n", 1), more));
  refuse_call(type, "a tensor", VALUES(one, more));
  refuse_call(type, "a list of tensors", VALUES(x, x));
  refuse_call(type, "nothing but tensors", VALUES(x, opwright_tuple_value(NULL, &one, 1)));
  refuse_call(type, "an int", VALUES(x, more, opwright_float_value("n", 1.5)));
  refuse_call(type, "an int", VALUES(x, more, x));
  refuse_call(type, "a tensor in it", VALUES(x, more, opwright_tuple_value("by", &x, 1)));
  refuse_call(type, "deep", VALUES(x, more, cycle));
  refuse_call(usage, "has kind 99", VALUES(x, more, strange));
  refuse_call(usage, "string that is NULL", VALUES(x, more, opwright_string_value("by", NULL)));
  refuse_call(usage, "items are NULL", VALUES(x, opwright_tuple_value(NULL, NULL, 2)));
  refuse_call(usage, "not an opwright_dtype", VALUES(x, more, opwright_dtype_value("by", -3)));
}

static void names_shapes_and_indices_are_checked(void) {
  const opwright_op* matmul = library_op("matmul");
  const opwright_tensor* row = floats(SHAPE(1, 2), FLOATS(1, 2));
  const opwright_value a = opwright_tensor_value("a", row);
  const opwright_value b = opwright_tensor_value("b", floats(SHAPE(2, 1), FLOATS(3, 4)));
  opwright_op* op;
  opwright_tensor* tensor;
  opwright_list *list, *other;
  opwright_pullback* pullback;
  FAILS(opwright_library_op("matmull", &op), OPWRIGHT_VALUE_ERROR, "has no op `matmull`");
  FAILS(opwright_run(matmul, VALUES(a, opwright_tensor_value("b", row)), &list),
        OPWRIGHT_VALUE_ERROR, "(1, 2)");
  FAILS(opwright_adjoint(matmul, &(opwright_wrt){"c", 0}, 1, &op), OPWRIGHT_VALUE_ERROR,
        "no parameter `c`; it has `a`, `b`");
  MISUSED(opwright_adjoint(matmul, &(opwright_wrt){"a", 4}, 1, &op), "unknown bits");
  MISUSED(opwright_push_matmul_op(matmul, 4), "unknown bits");
  FAILS(opwright_jvp(matmul, VALUES(a, b), VALUES(a, a), &list, &other), OPWRIGHT_TYPE_ERROR,
        "two tangents for `a`");
  FAILS(opwright_jvp(matmul, VALUES(a, b), VALUES(opwright_int_value("a", 1)), &list, &other),
        OPWRIGHT_TYPE_ERROR, "the tangent of `a`");

  OK(opwright_vjp(matmul, VALUES(a, b), NULL, 0, &list, &pullback));
  FAILS(opwright_list_get(kept(list), 1, &tensor), OPWRIGHT_INDEX_ERROR, "which has size 1");
  FAILS(opwright_pull_back(kept(pullback), &row, 1, &other), OPWRIGHT_VALUE_ERROR,
        "must have shape (1, 1), and has (1, 2)");
  FAILS(opwright_pull_back(pullback, NULL, 0, &other), OPWRIGHT_TYPE_ERROR, "0 cotangents");

  OK(opwright_tensor_placeholder(OPWRIGHT_FLOAT32, SHAPE(2, 1), &tensor));
  FAILS(opwright_run(matmul, VALUES(a, opwright_tensor_value("b", kept(tensor))), &list),
        OPWRIGHT_VALUE_ERROR, "`b` is a placeholder");
  FAILS(opwright_tensor_read(tensor, &op, 8), OPWRIGHT_VALUE_ERROR, "is a placeholder");
}

void test_misuse(void) {
  RUN(bad_handles_are_errors);
  RUN(null_pointers_are_errors);
  RUN(calls_that_do_not_fit_are_errors);
  RUN(names_shapes_and_indices_are_checked);
}
