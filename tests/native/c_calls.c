#include <string.h>

#include "c_test.h"

#define TENSOR(tensor) opwright_tensor_value(NULL, tensor)
#define SAME(a, b) (strcmp(a, b) == 0)

static const char kEverything[] =
    "def everything(x: Tensor, more: list[Tensor], bias: Tensor | None = None, n: int = 1,\n"
    "               scale: float = 1.0, *, shift: PerAxis = (0, 0), mode: str = 'add',\n"
    "               negate: bool = False, dtype=float32) -> tuple[Tensor,\n Tensor]:\n"
    "  'Takes every kind of value.'\n"
    "  y = x * scale + n + shift[1]\n"
    "  for t in more:\n"
    "    y = y + t if mode == 'add' else y * t\n"
    "  if bias is not None:\n"
    "    y = y + bias\n"
    "  return -y if negate else y, cast(x, dtype)\n";

static opwright_tensor* ids(int32_t rank, const int64_t* shape, const int32_t* elements) {
  opwright_tensor* tensor;
  OK(opwright_tensor_new(OPWRIGHT_INT32, rank, shape, elements, &tensor));
  return kept(tensor);
}

static opwright_tensor* placeholder(int32_t rank, const int64_t* shape) {
  opwright_tensor* tensor;
  OK(opwright_tensor_placeholder(OPWRIGHT_FLOAT32, rank, shape, &tensor));
  return kept(tensor);
}

static int is_named(const opwright_list* list, size_t index, const char* name) {
  const char* found;
  OK(opwright_list_name(list, index, &found));
  return SAME(found, name);
}

static size_t size_of(const opwright_list* list) {
  size_t size;
  OK(opwright_list_size(list, &size));
  return size;
}

static void a_signature_tells_all(void) {
  const opwright_signature* signature;
  OK(opwright_op_signature(parsed_op(kEverything), &signature));
  const opwright_parameter* const* p = signature->parameters;
  CHECK(SAME(signature->name, "everything") && signature->parameter_count == 9);
  CHECK(SAME(signature->docstring, "Takes every kind of value."));
  CHECK(SAME(signature->returns, "tuple[Tensor, Tensor]"));
  CHECK(strstr(signature->source, kEverything) != NULL);
  CHECK(SAME(p[0]->name, "x") && p[0]->kind == OPWRIGHT_TENSOR_PARAMETER && !p[0]->default_value);
  CHECK(p[1]->kind == OPWRIGHT_TENSOR_LIST_PARAMETER && SAME(p[1]->annotation, "list[Tensor]"));
  CHECK(p[2]->kind == OPWRIGHT_OPTIONAL_TENSOR_PARAMETER);
  CHECK(p[2]->default_value->kind == OPWRIGHT_NONE_VALUE);
  CHECK(p[3]->kind == OPWRIGHT_INT_PARAMETER && p[3]->default_value->as.integer == 1);
  CHECK(p[4]->kind == OPWRIGHT_FLOAT_PARAMETER && p[4]->default_value->as.real == 1);
  CHECK(p[5]->kind == OPWRIGHT_ATTRIBUTE_PARAMETER && p[5]->default_value->count == 2);
  CHECK(p[5]->default_value->as.items[1].kind == OPWRIGHT_INT_VALUE);
  CHECK(SAME(p[5]->annotation, "int | tuple[int, ...]"));
  CHECK(SAME(p[6]->default_value->as.string, "add"));
  CHECK(p[7]->default_value->kind == OPWRIGHT_BOOL_VALUE);
  CHECK(p[8]->default_value->as.integer == OPWRIGHT_FLOAT32 && SAME(p[8]->annotation, ""));
}

static void every_kind_of_value_reaches_the_op(void) {
  const opwright_op* op = parsed_op(kEverything);
  const opwright_tensor* x = floats(SHAPE(2), FLOATS(1, 2));
  const opwright_value more[] = {TENSOR(x), TENSOR(floats(SHAPE(2), FLOATS(10, 100)))};
  const opwright_value shift[] = {opwright_int_value(NULL, 0), opwright_int_value(NULL, 4)};
  const opwright_list* plain = run(op, VALUES(TENSOR(x), opwright_tuple_value(NULL, NULL, 0)));
  const opwright_list* full =
      run(op, VALUES(TENSOR(x), opwright_tuple_value(NULL, more, 2), TENSOR(x),
                     opwright_dtype_value("dtype", OPWRIGHT_INT16), opwright_int_value("n", 3),
                     opwright_float_value("scale", 0.5), opwright_string_value("mode", "times"),
                     opwright_tuple_value("shift", shift, 2), opwright_bool_value("negate", 7)));
  int16_t narrow[2];
  int32_t is_tuple;
  CHECK(holds_floats(item(plain, 0), FLOATS(2, 3)));
  CHECK(holds_floats(item(full, 0), FLOATS(-76, -1602)) && is_named(full, 0, ""));
  OK(opwright_tensor_read(item(full, 1), narrow, sizeof narrow));
  OK(opwright_list_is_tuple(full, &is_tuple));
  CHECK(narrow[0] == 1 && narrow[1] == 2 && is_tuple && size_of(full) == 2);
}

static void the_library_is_listed_and_shares_its_kernels(void) {
  const opwright_value x = TENSOR(floats(SHAPE(2), FLOATS(3, 4)));
  const char* before = "";
  opwright_module* library;
  opwright_op* op;
  size_t size;
  OK(opwright_library(&library));
  OK(opwright_module_size(kept(library), &size));
  CHECK(size >= 39);
  for (size_t i = 0; i < size; ++i) {
    const opwright_signature* signature;
    OK(opwright_module_get(library, i, &op));
    OK(opwright_op_signature(kept(op), &signature));
    CHECK(strcmp(before, signature->name) < 0 && *signature->docstring && *signature->returns);
    before = signature->name;
  }
  CHECK(holds_floats(item(run(library_op("reduce_euclidean_norm"), &x, 1), 0), FLOATS(5)));
  const int64_t compilations = opwright_compilation_count();
  OK(opwright_module_find(library, "reduce_euclidean_norm", &op));
  run(kept(op), &x, 1);
  CHECK(compilations > 0 && opwright_compilation_count() == compilations);
}

static void shapes_are_inferred_with_no_kernel(void) {
  const int64_t compilations = opwright_compilation_count();
  const opwright_value x = TENSOR(placeholder(SHAPE(OPWRIGHT_UNKNOWN_SIZE, 7)));
  opwright_list* results;
  opwright_view view;
  OK(opwright_infer(library_op("top_k"), VALUES(x, opwright_int_value("k", 3)), &results));
  CHECK(has_shape(item(kept(results), 0), SHAPE(OPWRIGHT_UNKNOWN_SIZE, 3)));
  OK(opwright_tensor_view(item(results, 1), &view));
  CHECK(view.dtype == OPWRIGHT_INT32 && view.data == NULL);
  FAILS(opwright_infer(library_op("matmul"), VALUES(x, TENSOR(placeholder(SHAPE(8, 2)))), &results),
        OPWRIGHT_VALUE_ERROR, "7");
  CHECK(opwright_compilation_count() == compilations);
}

static void gradients_come_in_the_order_of_the_parameters(void) {
  const opwright_value x = TENSOR(floats(SHAPE(2), FLOATS(1, 2)));
  const opwright_value more[] = {TENSOR(floats(SHAPE(2), FLOATS(3, 4))), x};
  const opwright_wrt wrt[] = {{"more", 0}, {"x", 0}};
  const opwright_tensor* cotangents[] = {floats(SHAPE(2), FLOATS(1, 10)), NULL};
  opwright_list *results, *gradients;
  opwright_pullback* pullback;
  OK(opwright_vjp(
      parsed_op(kEverything),
      VALUES(x, opwright_tuple_value(NULL, more, 2), x, opwright_string_value("mode", "")), wrt, 2,
      &results, &pullback));
  CHECK(holds_floats(item(kept(results), 0), FLOATS(7, 26)));
  OK(opwright_pull_back(kept(pullback), cotangents, 2, &gradients));
  CHECK(size_of(kept(gradients)) == 3 && is_named(gradients, 0, "x"));
  CHECK(is_named(gradients, 1, "more") && is_named(gradients, 2, "more"));
  CHECK(holds_floats(item(gradients, 0), FLOATS(3, 80)));
  CHECK(holds_floats(item(gradients, 1), FLOATS(2, 60)));
  CHECK(holds_floats(item(gradients, 2), FLOATS(6, 120)));
}

static void a_gradient_can_be_rows(void) {
  const opwright_value table = TENSOR(floats(SHAPE(5, 1), FLOATS(0, 1, 2, 3, 4)));
  const opwright_value bags = TENSOR(ids(SHAPE(2, 2), (int32_t[]){4, 1, 4, 4}));
  const opwright_tensor* cotangent = floats(SHAPE(2, 1), FLOATS(1, 10));
  opwright_list *results, *gradients;
  opwright_pullback* pullback;
  opwright_tensor* rows;
  int64_t found[2];
  OK(opwright_vjp(library_op("embedding_bag"),
                  VALUES(table, bags, opwright_string_value("mode", "sum")),
                  &(opwright_wrt){"table", OPWRIGHT_ROW_SPARSE}, 1, &results, &pullback));
  OK(opwright_list_rows(kept(results), 0, &rows));
  CHECK(rows == NULL);
  OK(opwright_pull_back(kept(pullback), &cotangent, 1, &gradients));
  OK(opwright_list_rows(kept(gradients), 0, &rows));
  OK(opwright_tensor_read(kept(rows), found, sizeof found));
  CHECK(found[0] == 1 && found[1] == 4 && holds_floats(item(gradients, 0), FLOATS(1, 21)));
}

static void derivatives_go_forward_and_to_second_order(void) {
  const opwright_op* cube = parsed_op("def cube(x: Tensor) -> Tensor:\n  return x * x * x\n");
  const opwright_value x = TENSOR(floats(SHAPE(2), FLOATS(2, 3)));
  const opwright_value ones = opwright_tensor_value("x", floats(SHAPE(2), FLOATS(1, 1)));
  const opwright_signature* signature;
  opwright_op* adjoint;
  opwright_list *first, *second;
  OK(opwright_adjoint(cube, NULL, 0, &adjoint));
  OK(opwright_op_signature(kept(adjoint), &signature));
  CHECK(signature->parameter_count == 2 && SAME(signature->parameters[1]->name, "cotangents"));
  OK(opwright_jvp(adjoint, VALUES(x, opwright_tuple_value(NULL, &ones, 1)), &ones, 1, &first,
                  &second));
  CHECK(holds_floats(item(kept(first), 0), FLOATS(12, 27)));
  CHECK(holds_floats(item(kept(second), 0), FLOATS(12, 18)));
}

static void a_call_is_explained_and_lowered_from_types(void) {
  const opwright_op* matmul = library_op("matmul");
  const opwright_value known = TENSOR(placeholder(SHAPE(64, 64)));
  const opwright_value open = TENSOR(placeholder(SHAPE(OPWRIGHT_UNKNOWN_SIZE, 64)));
  const opwright_wrt none = {NULL, 0};
  char* text;
  OK(opwright_explain(matmul, VALUES(known, known), NULL, 0, &text));
  CHECK(strstr(text, "forward") && strstr(text, "backward"));
  opwright_free_text(text);
  OK(opwright_explain(matmul, VALUES(known, known), &none, 0, &text));
  CHECK(strstr(text, "forward") && !strstr(text, "backward"));
  opwright_free_text(text);
  OK(opwright_stablehlo(matmul, VALUES(open, known), &text));
  CHECK(strstr(text, "dot_general") && strstr(text, "tensor<?x64xf32>"));
  opwright_free_text(text);
  FAILS(opwright_explain(matmul, VALUES(open, known), NULL, 0, &text), OPWRIGHT_VALUE_ERROR,
        "`a` has an unknown size");
}

static void errors_have_their_kind_and_place(void) {
  const char text[] = "x = 1\ndef f(:\n";
  const opwright_op* pick =
      parsed_op("def pick(x: Tensor, i: Tensor, n: int):\n  return x[i[0] // n]\n");
  const opwright_value x = TENSOR(floats(SHAPE(2), FLOATS(1, 2)));
  const opwright_value i = TENSOR(ids(SHAPE(1), (int32_t[]){5}));
  opwright_module* module;
  opwright_list* results;
  FAILS(opwright_parse(text, strlen(text), "bad.py", &module), OPWRIGHT_COMPILE_ERROR, "bad.py:2:");
  FAILS(opwright_run(pick, VALUES(x, i, opwright_int_value(NULL, 0)), &results),
        OPWRIGHT_ZERO_DIVISION_ERROR, "zero");
  FAILS(opwright_run(pick, VALUES(x, i, opwright_int_value(NULL, 1)), &results),
        OPWRIGHT_INDEX_ERROR, "^");
  const opwright_error* error = opwright_last_error();
  CHECK(SAME(error->file, "sample.py") && error->line == 5 && error->column == 10);
  CHECK(SAME(error->cause, "index 5 is out of range for axis 0 of `x`, which has size 2"));
}

static void the_threads_can_be_set(void) {
  int32_t before, after;
  OK(opwright_thread_count(&before));
  OK(opwright_set_thread_count(3));
  FAILS(opwright_set_thread_count(0), OPWRIGHT_VALUE_ERROR, "thread");
  OK(opwright_thread_count(&after));
  OK(opwright_set_thread_count(before));
  CHECK(after == 3);
}

void test_calls(void) {
  RUN(a_signature_tells_all);
  RUN(every_kind_of_value_reaches_the_op);
  RUN(the_library_is_listed_and_shares_its_kernels);
  RUN(shapes_are_inferred_with_no_kernel);
  RUN(gradients_come_in_the_order_of_the_parameters);
  RUN(a_gradient_can_be_rows);
  RUN(derivatives_go_forward_and_to_second_order);
  RUN(a_call_is_explained_and_lowered_from_types);
  RUN(errors_have_their_kind_and_place);
  RUN(the_threads_can_be_set);
}
