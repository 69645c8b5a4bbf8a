#include "jvm.h"

#include "support/error.h"

namespace opwright::jni {
namespace {

Classes found{};

void find_classes(JNIEnv* env) {
  const auto type = [&](const char* name) {
    return static_cast<jclass>(env->NewGlobalRef(local(env, env->FindClass(name)).get()));
  };
  const auto method = [&](jclass owner, const char* name, const char* signature) {
    return checked(env, env->GetMethodID(owner, name, signature));
  };
  const auto function = [&](jclass owner, const char* name, const char* signature) {
    return checked(env, env->GetStaticMethodID(owner, name, signature));
  };
  Classes& c = found;
  c.object = type("java/lang/Object");
  c.describe = method(c.object, "toString", "()Ljava/lang/String;");
  c.long_array = type("[J");
  c.string = type("java/lang/String");
  c.new_string = method(c.string, "<init>", "([BLjava/nio/charset/Charset;)V");
  c.string_bytes = method(c.string, "getBytes", "(Ljava/nio/charset/Charset;)[B");
  jclass charsets = type("java/nio/charset/StandardCharsets");
  jfieldID utf8 = env->GetStaticFieldID(charsets, "UTF_8", "Ljava/nio/charset/Charset;");
  c.utf8 = env->NewGlobalRef(env->GetStaticObjectField(charsets, checked(env, utf8)));
  c.boolean = type("java/lang/Boolean");
  c.box_boolean = function(c.boolean, "valueOf", "(Z)Ljava/lang/Boolean;");
  c.unbox_boolean = method(c.boolean, "booleanValue", "()Z");
  c.integer = type("java/lang/Long");
  c.box_integer = function(c.integer, "valueOf", "(J)Ljava/lang/Long;");
  c.unbox_integer = method(c.integer, "longValue", "()J");
  c.real = type("java/lang/Double");
  c.box_real = function(c.real, "valueOf", "(D)Ljava/lang/Double;");
  c.unbox_real = method(c.real, "doubleValue", "()D");
  c.list = type("java/util/List");
  c.list_items = method(c.list, "toArray", "()[Ljava/lang/Object;");
  c.supply = method(type("java/util/function/Supplier"), "get", "()Ljava/lang/Object;");

  c.native = type("org/opwright/Native");
  c.failure =
      function(c.native, "failure",
               "(ILjava/lang/String;Ljava/lang/String;Ljava/lang/String;II)Ljava/lang/Throwable;");
  c.handle_id = method(type("org/opwright/Handle"), "id", "()J");
  c.tensor = type("org/opwright/Tensor");
  c.tensor_handle = method(c.tensor, "handle", "()Lorg/opwright/Handle;");
  c.dtype = type("org/opwright/DType");
  c.dtype_code = method(c.dtype, "code", "()I");
  c.dtype_of_code = function(c.dtype, "ofCode", "(I)Lorg/opwright/DType;");
  c.multiply = method(type("org/opwright/MatmulHook"), "multiply", "(JJJ)V");
  jclass arguments = type("org/opwright/Arguments");
  c.argument_names = checked(env, env->GetFieldID(arguments, "names", "[Ljava/lang/String;"));
  c.argument_values = checked(env, env->GetFieldID(arguments, "values", "[Ljava/lang/Object;"));
}

}  // namespace

const Classes& classes() {
  return found;
}

void raise_last_error(JNIEnv* env) noexcept {
  if (env->ExceptionCheck()) return;
  const opwright_error& error = *opwright_last_error();
  try {
    const Local message = local(env, new_string(env, error.message));
    const Local cause = local(env, new_string(env, error.cause));
    const Local file = local(env, new_string(env, error.file));
    jobject failure =
        env->CallStaticObjectMethod(found.native, found.failure, error.status, message.get(),
                                    cause.get(), file.get(), error.line, error.column);
    env->Throw(static_cast<jthrowable>(checked(env, failure)));
  } catch (const Unwind&) {
    return;  // Java ran out of memory or of stack, and that is pending.
  }
}

std::string to_string(JNIEnv* env, jobject string) {
  const Local bytes = local(env, env->CallObjectMethod(string, found.string_bytes, found.utf8));
  std::string text(length_of(env, bytes.get()), '\0');
  env->GetByteArrayRegion(static_cast<jbyteArray>(bytes.get()), 0, static_cast<jsize>(text.size()),
                          reinterpret_cast<jbyte*>(text.data()));
  if (text.find('\0') != std::string::npos) {
    throw Error(ErrorKind::Value, "a string that is passed to opwright cannot hold U+0000");
  }
  return text;
}

jobject new_string(JNIEnv* env, std::string_view text) {
  const auto length = static_cast<jsize>(text.size());
  const Local bytes = local(env, env->NewByteArray(length));
  env->SetByteArrayRegion(static_cast<jbyteArray>(bytes.get()), 0, length,
                          reinterpret_cast<const jbyte*>(text.data()));
  return checked(env, env->NewObject(found.string, found.new_string, bytes.get(), found.utf8));
}

std::vector<std::int64_t> to_longs(JNIEnv* env, jobject array) {
  const jsize length = length_of(env, array);
  std::vector<std::int64_t> items(length);
  env->GetLongArrayRegion(static_cast<jlongArray>(array), 0, length, items.data());
  return items;
}

std::vector<int> to_ints(JNIEnv* env, jintArray array) {
  const jsize length = length_of(env, array);
  std::vector<int> items(length);
  env->GetIntArrayRegion(array, 0, length, items.data());
  return items;
}

jlongArray new_longs(JNIEnv* env, std::span<const std::int64_t> items) {
  const auto length = static_cast<jsize>(items.size());
  jlongArray array = checked(env, env->NewLongArray(length));
  env->SetLongArrayRegion(array, 0, length, items.data());
  return array;
}

extern "C" JNIEXPORT jint JNICALL JNI_OnLoad(JavaVM* vm, void* /*reserved*/) {
  JNIEnv* env = nullptr;
  if (vm->GetEnv(reinterpret_cast<void**>(&env), JNI_VERSION_10) != JNI_OK) return JNI_ERR;
  found.vm = vm;
  try {
    find_classes(env);
  } catch (const Unwind&) {
    return JNI_ERR;
  }
  return JNI_VERSION_10;
}

}  // namespace opwright::jni
