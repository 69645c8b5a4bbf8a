// Finding ops, and calling them.
#include <array>

#include "values.h"

namespace opwright::jni {
namespace {

/// Takes over a module, and gives a handle to each of its ops.
jlongArray ops_of(JNIEnv* env, opwright_module* module) {
  const std::unique_ptr<const void, decltype(&opwright_release)> owner(module, opwright_release);
  std::size_t size = 0;
  check(opwright_module_size(module, &size));
  std::vector<std::int64_t> ids;
  while (ids.size() < size) {
    opwright_op* op = nullptr;
    check(opwright_module_get(module, ids.size(), &op));
    ids.push_back(id_of(op));
  }
  return new_longs(env, ids);
}

jobject new_parameter(JNIEnv* env, const opwright_parameter& parameter) {
  std::vector<opwright_value> fields = {opwright_string_value(nullptr, parameter.name),
                                        opwright_int_value(nullptr, parameter.kind),
                                        opwright_string_value(nullptr, parameter.annotation)};
  if (parameter.default_value != nullptr) fields.push_back(*parameter.default_value);
  return new_object(env, opwright_tuple_value(nullptr, fields.data(), fields.size()));
}

jobject new_signature(JNIEnv* env, const opwright_signature& signature) {
  const std::array texts = {signature.name, signature.docstring, signature.returns};
  return new_array(env, classes().object, texts.size() + 1, [&](std::size_t field) {
    if (field < texts.size()) return new_string(env, texts[field]);
    return new_array(env, classes().object, signature.parameter_count,
                     [&](jsize i) { return new_parameter(env, *signature.parameters[i]); });
  });
}

const opwright_op* op_in(JNIEnv* env, jobject handle) {
  return handle_in<opwright_op>(env, handle);
}

}  // namespace

OPWRIGHT_JNI(jlongArray, parse)(JNIEnv* env, jclass, jbyteArray bytes, jstring file) {
  return guard(env, [&] {
    const jsize length = length_of(env, bytes);
    std::string text(length, '\0');
    env->GetByteArrayRegion(bytes, 0, length, reinterpret_cast<jbyte*>(text.data()));
    opwright_module* module = nullptr;
    check(opwright_parse(text.data(), text.size(), to_string(env, file).c_str(), &module));
    return ops_of(env, module);
  });
}

OPWRIGHT_JNI(jlongArray, library)(JNIEnv* env, jclass) {
  return guard(env, [&] {
    opwright_module* module = nullptr;
    check(opwright_library(&module));
    return ops_of(env, module);
  });
}

OPWRIGHT_JNI(jlong, libraryOp)(JNIEnv* env, jclass, jstring name) {
  return guard(env, [&] {
    opwright_op* op = nullptr;
    check(opwright_library_op(to_string(env, name).c_str(), &op));
    return id_of(op);
  });
}

OPWRIGHT_JNI(jobject, signature)(JNIEnv* env, jclass, jobject op) {
  return guard(env, [&] {
    const opwright_signature* signature = nullptr;
    check(opwright_op_signature(op_in(env, op), &signature));
    return new_signature(env, *signature);
  });
}

OPWRIGHT_JNI(jlong, run)(JNIEnv* env, jclass, jobject op, jobject arguments) {
  return guard(env, [&] {
    const Values values(env, arguments);
    opwright_list* results = nullptr;
    check(opwright_run(op_in(env, op), values.data(), values.size(), &results));
    return id_of(results);
  });
}

OPWRIGHT_JNI(jlongArray, vjp)
(JNIEnv* env, jclass, jobject op, jobject arguments, jobjectArray names, jintArray flags) {
  return guard(env, [&] {
    const Values values(env, arguments);
    const Wrt wrt(env, names, flags);
    opwright_list* results = nullptr;
    opwright_pullback* pullback = nullptr;
    check(opwright_vjp(op_in(env, op), values.data(), values.size(), wrt.data(), wrt.size(),
                       &results, &pullback));
    return new_longs(env, std::array{id_of(results), id_of(pullback)});
  });
}

OPWRIGHT_JNI(jlong, pullBack)(JNIEnv* env, jclass, jobject pullback, jobjectArray handles) {
  return guard(env, [&] {
    std::vector<const opwright_tensor*> cotangents(length_of(env, handles));
    for (jsize i = 0; i < std::ssize(cotangents); ++i) {
      if (const Local handle = item_of(env, handles, i)) {
        cotangents[i] = handle_in<opwright_tensor>(env, handle.get());
      }
    }
    opwright_list* gradients = nullptr;
    check(opwright_pull_back(handle_in<opwright_pullback>(env, pullback), cotangents.data(),
                             cotangents.size(), &gradients));
    return id_of(gradients);
  });
}

OPWRIGHT_JNI(jlongArray, jvp)(JNIEnv* env, jclass, jobject op, jobject arguments, jobject given) {
  return guard(env, [&] {
    const Values values(env, arguments);
    const Values tangents(env, given);
    opwright_list* results = nullptr;
    opwright_list* result_tangents = nullptr;
    check(opwright_jvp(op_in(env, op), values.data(), values.size(), tangents.data(),
                       tangents.size(), &results, &result_tangents));
    return new_longs(env, std::array{id_of(results), id_of(result_tangents)});
  });
}

OPWRIGHT_JNI(jlong, adjoint)(JNIEnv* env, jclass, jobject op, jobjectArray names, jintArray flags) {
  return guard(env, [&] {
    const Wrt wrt(env, names, flags);
    opwright_op* adjoint = nullptr;
    check(opwright_adjoint(op_in(env, op), wrt.data(), wrt.size(), &adjoint));
    return id_of(adjoint);
  });
}

OPWRIGHT_JNI(jobject, explain)
(JNIEnv* env, jclass, jobject op, jobject arguments, jobjectArray names, jintArray flags) {
  return guard(env, [&] {
    const Values values(env, arguments);
    const Wrt wrt(env, names, flags);
    char* text = nullptr;
    check(opwright_explain(op_in(env, op), values.data(), values.size(), wrt.data(), wrt.size(),
                           &text));
    const std::unique_ptr<char, decltype(&opwright_free_text)> owner(text, opwright_free_text);
    return new_string(env, text);
  });
}

}  // namespace opwright::jni
