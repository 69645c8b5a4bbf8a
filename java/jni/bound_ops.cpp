// Ops as a framework's graph holds them. The C interface has no such view, so this uses the core.
#include "bindings/thread_hooks.h"
#include "capi/tensors.h"
#include "capi/values.h"
#include "hosts/typed_call.h"
#include "tensorflow/generic_op.h"
#include "values.h"

namespace opwright::jni {
namespace {

BoundOp load(JNIEnv* env, jstring text) {
  return BoundOp::load(to_string(env, text));
}

std::optional<Scalar> scalar_of(JNIEnv* env, jobject number) {
  const Classes& c = classes();
  if (number == nullptr) return std::nullopt;
  if (env->IsInstanceOf(number, c.integer)) {
    return Scalar{.integer = checked(env, env->CallLongMethod(number, c.unbox_integer))};
  }
  return Scalar{.real = checked(env, env->CallDoubleMethod(number, c.unbox_real))};
}

}  // namespace

OPWRIGHT_JNI(jobject, bind)(JNIEnv* env, jclass, jobject handle, jobject arguments) {
  return guard(env, [&] {
    const Values values(env, arguments);
    const Operator op = capi::use(handle_in<opwright_op>(env, handle), "op")->op;
    const Arguments given = capi::arguments_of(op.signature(), values.data(), values.size());
    return new_string(env, bind_call(op, given, current_hooks()).op.text());
  });
}

OPWRIGHT_JNI(jlongArray, operandKinds)(JNIEnv* env, jclass, jstring text) {
  return guard(env, [&] {
    const BoundOp op = load(env, text);
    std::vector<std::int64_t> kinds;
    for (const Parameter& operand : op.flat().signature().parameters) {
      kinds.push_back(operand.kind == ParameterKind::Int     ? OPWRIGHT_INT_PARAMETER
                      : operand.kind == ParameterKind::Float ? OPWRIGHT_FLOAT_PARAMETER
                                                             : OPWRIGHT_TENSOR_PARAMETER);
    }
    return new_longs(env, kinds);
  });
}

OPWRIGHT_JNI(jobject, resultTypes)
(JNIEnv* env, jclass, jstring text, jintArray dtypes, jobjectArray shapes, jobjectArray values) {
  return guard(env, [&] {
    std::vector<TensorType> operands;
    for (const int dtype : to_ints(env, dtypes)) {
      const auto i = static_cast<jsize>(operands.size());
      const Array type =
          placeholder(capi::dtype_from(dtype), to_longs(env, item_of(env, shapes, i).get()));
      operands.push_back({type.dtype, type.shape, scalar_of(env, item_of(env, values, i).get())});
    }
    const std::vector<TensorType> results = load(env, text).result_types(operands).types;
    return new_array(env, classes().long_array, results.size(), [&](jsize i) {
      std::vector<std::int64_t> row = results[i].shape;
      row.insert(row.begin(), capi::dtype_to(results[i].dtype));
      return new_longs(env, row);
    });
  });
}

OPWRIGHT_JNI(jobject, boundAdjoint)
(JNIEnv* env, jclass, jstring text, jintArray operands, jintArray results) {
  return guard(env, [&] {
    const BoundOp op = load(env, text);
    return new_string(env, op.adjoint(to_ints(env, operands), to_ints(env, results)).text());
  });
}

OPWRIGHT_JNI(void, registerTensorFlowOp)(JNIEnv* env, jclass) {
  guard(env, tensorflow::register_generic_op);
}

}  // namespace opwright::jni
