// Lets a Java function compute the matrix products.
#include <new>

#include "capi/handles.h"
#include "jvm.h"
#include "support/error.h"

namespace opwright::jni {
namespace {

using OwnedTensor = std::unique_ptr<opwright_tensor, capi::Release>;

/// Null on a thread that the JVM does not know.
JNIEnv* current_env() {
  void* env = nullptr;
  classes().vm->GetEnv(&env, JNI_VERSION_10);
  return static_cast<JNIEnv*>(env);
}

std::size_t bytes_of(const opwright_view& matrix) {
  return matrix.shape[0] * matrix.shape[1] * opwright_dtype_size(matrix.dtype);
}

/// Java may keep a tensor for good, while the view ends with the callback.
OwnedTensor copy_of(const opwright_view& matrix) {
  opwright_tensor* made = nullptr;
  check(opwright_tensor_wrap(&matrix, nullptr, nullptr, &made));
  const OwnedTensor borrowed(made);
  check(opwright_tensor_new(matrix.dtype, matrix.rank, matrix.shape, nullptr, &made));
  OwnedTensor copy(made);
  opwright_view view{};
  check(opwright_tensor_view(copy.get(), &view));
  check(opwright_tensor_read(borrowed.get(), view.data, bytes_of(matrix)));
  return copy;
}

/// What Java throws stays pending, until it leaves the native method that called the op.
const char* multiply(void* hook, const opwright_view* a, const opwright_view* b,
                     const opwright_view* product) noexcept {
  JNIEnv* env = current_env();
  if (env == nullptr) return "a Java function cannot run on this thread";
  if (!env->ExceptionCheck()) {
    guard(env, [&] {
      OwnedTensor left = copy_of(*a);
      OwnedTensor right = copy_of(*b);
      env->CallVoidMethod(static_cast<jobject>(hook), classes().multiply, id_of(left.release()),
                          id_of(right.release()), id_of(product));
    });
  }
  return env->ExceptionCheck() ? "the Java function threw an exception" : nullptr;
}

void forget(void* hook) noexcept {
  JavaVM* vm = classes().vm;
  JNIEnv* env = current_env();
  const bool is_foreign = env == nullptr;
  if (is_foreign && vm->AttachCurrentThreadAsDaemon(reinterpret_cast<void**>(&env), nullptr) != 0) {
    return;
  }
  env->DeleteGlobalRef(static_cast<jobject>(hook));
  if (is_foreign) vm->DetachCurrentThread();
}

void push_function(JNIEnv* env, jobject function, std::uint32_t flags) {
  jobject hook = env->NewGlobalRef(function);
  if (hook == nullptr) throw std::bad_alloc();
  const opwright_status status = opwright_push_matmul(multiply, forget, hook, flags);
  if (status != OPWRIGHT_OK) env->DeleteGlobalRef(hook);
  check(status);
}

}  // namespace

/// With a native frame beneath the body, even a virtual thread stays on the thread that pushed.
OPWRIGHT_JNI(jobject, withMatmul)
(JNIEnv* env, jclass, jobject function, jobject op, jint flags, jobject body) {
  return guard(env, [&] {
    if (function != nullptr) {
      push_function(env, function, flags);
    } else {
      check(opwright_push_matmul_op(handle_in<opwright_op>(env, op), flags));
    }
    jobject result = env->CallObjectMethod(body, classes().supply);
    check(opwright_pop_matmul());
    return result;
  });
}

OPWRIGHT_JNI(void, writeProduct)(JNIEnv* env, jclass, jobject handle, jlong address) {
  guard(env, [&] {
    const opwright_view& view = *from_id<opwright_view>(address);
    const auto* product = handle_in<opwright_tensor>(env, handle);
    expect(view.strides[0] == view.shape[1] || view.shape[0] == 1, "a product is not row-major");
    check(opwright_tensor_read(product, view.data, bytes_of(view)));
  });
}

}  // namespace opwright::jni
