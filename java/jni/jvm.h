#pragma once

#include <jni.h>

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "capi/errors.h"
#include "opwright/opwright.h"

/// Starts the definition of a method of `org.opwright.Native`.
#define OPWRIGHT_JNI(result, name) \
  extern "C" JNIEXPORT result JNICALL Java_org_opwright_Native_##name

/// What every native method needs of the JVM.
namespace opwright::jni {

/// Found once, as the library is loaded.
struct Classes {
  JavaVM* vm;
  jclass object, string, boolean, integer, real, list, long_array, native, tensor, dtype;
  jobject utf8;
  jmethodID describe, new_string, string_bytes, box_boolean, box_integer, box_real, unbox_boolean,
      unbox_integer, unbox_real, list_items, supply, failure, handle_id, tensor_handle, dtype_code,
      dtype_of_code, multiply;
  jfieldID argument_names, argument_values;
};
const Classes& classes();

/// Unwinds to `guard`, while an exception is pending in Java or is this thread's last error.
struct Unwind {};

inline void check(opwright_status status) {
  if (status != OPWRIGHT_OK) throw Unwind();
}

/// Gives what a function of the JNI returned, unless that left an exception.
template <typename T>
T checked(JNIEnv* env, T result) {
  if (env->ExceptionCheck()) throw Unwind();
  return result;
}

/// Raises this thread's last error in Java, unless an exception is pending already.
void raise_last_error(JNIEnv* env) noexcept;

/// Runs the body of a native method. What it throws is thrown in Java.
template <typename Body>
auto guard(JNIEnv* env, const Body& body) noexcept -> decltype(body()) {
  try {
    return body();
  } catch (const Unwind&) {
    raise_last_error(env);
  } catch (...) {
    capi::record_exception();
    raise_last_error(env);
  }
  return decltype(body())();
}

/// A local reference that ends with its block, since a loop or a callback may make very many.
struct DeleteLocal {
  JNIEnv* env;
  void operator()(jobject object) const { env->DeleteLocalRef(object); }
};
using Local = std::unique_ptr<_jobject, DeleteLocal>;

inline Local local(JNIEnv* env, jobject object) {
  return {checked(env, object), {env}};
}

/// The UTF-8 of a string, which is not what the JNI means by it. Throws if it holds a zero.
std::string to_string(JNIEnv* env, jobject string);
jobject new_string(JNIEnv* env, std::string_view text);

std::vector<std::int64_t> to_longs(JNIEnv* env, jobject array);
std::vector<int> to_ints(JNIEnv* env, jintArray array);
jlongArray new_longs(JNIEnv* env, std::span<const std::int64_t> items);

inline Local item_of(JNIEnv* env, jobject array, jsize index) {
  return local(env, env->GetObjectArrayElement(static_cast<jobjectArray>(array), index));
}

inline jsize length_of(JNIEnv* env, jobject array) {
  return env->GetArrayLength(static_cast<jarray>(array));
}

/// An array of `make(0)`, `make(1)` and so on, which are new local references.
template <typename Make>
jobject new_array(JNIEnv* env, jclass type, std::size_t count, const Make& make) {
  jobjectArray array = checked(env, env->NewObjectArray(static_cast<jsize>(count), type, nullptr));
  for (jsize i = 0; i < static_cast<jsize>(count); ++i) {
    env->SetObjectArrayElement(array, i, local(env, make(i)).get());
  }
  return array;
}

template <typename Handle>
Handle* from_id(jlong id) {
  return reinterpret_cast<Handle*>(id);  // NOLINT(performance-no-int-to-ptr): never an address
}

inline jlong id_of(const void* handle) {
  return reinterpret_cast<jlong>(handle);
}

/// What an `org.opwright.Handle` holds. Throws if it is closed.
template <typename Handle>
const Handle* handle_in(JNIEnv* env, jobject handle) {
  return from_id<Handle>(checked(env, env->CallLongMethod(handle, classes().handle_id)));
}

}  // namespace opwright::jni
