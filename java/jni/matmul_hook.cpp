// Lets a Java function compute the matrix products.
#include <new>

#include "capi/handles.h"
#include "jvm.h"
#include "support/error.h"

namespace opwright::jni {
namespace {

using OwnedTensor = std::unique_ptr<opwright_tensor, capi::Release>;

/// Makes this thread known to the JVM for as long as it lives. TensorFlow's threads are not.
class Attachment {
 public:
  Attachment() {
    JavaVM* vm = classes().vm;
    is_foreign_ = vm->GetEnv(&env_, JNI_VERSION_10) != JNI_OK;
    if (is_foreign_ && vm->AttachCurrentThreadAsDaemon(&env_, nullptr) != JNI_OK) env_ = nullptr;
  }
  Attachment(const Attachment&) = delete;
  Attachment& operator=(const Attachment&) = delete;
  ~Attachment() {
    if (is_foreign_ && env_ != nullptr) classes().vm->DetachCurrentThread();
  }

  /// Null once the JVM has shut down.
  JNIEnv* env() const { return static_cast<JNIEnv*>(env_); }

 private:
  void* env_ = nullptr;
  bool is_foreign_;
};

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

/// Java's words for the pending exception. Whoever called the op may be no Java code, and so the
/// exception cannot stay pending: `MatmulHook` keeps it for `Native.failure`.
const char* set_aside_exception(JNIEnv* env) noexcept {
  thread_local std::string words;
  const Local exception(env->ExceptionOccurred(), {env});
  env->ExceptionClear();
  try {
    const Local text = local(env, env->CallObjectMethod(exception.get(), classes().describe));
    words = text ? to_string(env, text.get()) : "";
    return words.c_str();
  } catch (...) {
    env->ExceptionClear();
    return "it threw an exception";
  }
}

const char* multiply(void* hook, const opwright_view* a, const opwright_view* b,
                     const opwright_view* product) noexcept {
  const Attachment attachment;
  JNIEnv* env = attachment.env();
  if (env == nullptr) return "the JVM has shut down";
  guard(env, [&] {
    OwnedTensor left = copy_of(*a);
    OwnedTensor right = copy_of(*b);
    env->CallVoidMethod(static_cast<jobject>(hook), classes().multiply, id_of(left.release()),
                        id_of(right.release()), id_of(product));
  });
  return env->ExceptionCheck() ? set_aside_exception(env) : nullptr;
}

void forget(void* hook) noexcept {
  const Attachment attachment;
  if (JNIEnv* env = attachment.env()) env->DeleteGlobalRef(static_cast<jobject>(hook));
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
