#include "values.h"

namespace opwright::jni {

Values::Values(JNIEnv* env, jobject arguments) {
  const Local names = local(env, env->GetObjectField(arguments, classes().argument_names));
  const Local values = local(env, env->GetObjectField(arguments, classes().argument_values));
  values_ = items_of(env, values.get());
  for (jsize i = 0; i < std::ssize(values_); ++i) {
    if (const Local name = item_of(env, names.get(), i)) {
      values_[i].name = strings_.emplace_back(to_string(env, name.get())).c_str();
    }
  }
}

std::vector<opwright_value> Values::items_of(JNIEnv* env, jobject array) {
  checked(env, env->EnsureLocalCapacity(8));
  std::vector<opwright_value> items(length_of(env, array));
  for (jsize i = 0; i < std::ssize(items); ++i) {
    items[i] = value_of(env, item_of(env, array, i).get());
  }
  return items;
}

opwright_value Values::value_of(JNIEnv* env, jobject object) {
  if (object == nullptr) return opwright_none_value(nullptr);
  const Classes& c = classes();
  const auto is = [&](jclass type) { return env->IsInstanceOf(object, type); };
  if (is(c.tensor)) {
    const Local handle = local(env, env->CallObjectMethod(object, c.tensor_handle));
    return opwright_tensor_value(nullptr, handle_in<opwright_tensor>(env, handle.get()));
  }
  if (is(c.integer)) {
    return opwright_int_value(nullptr, checked(env, env->CallLongMethod(object, c.unbox_integer)));
  }
  if (is(c.real)) {
    return opwright_float_value(nullptr, checked(env, env->CallDoubleMethod(object, c.unbox_real)));
  }
  if (is(c.boolean)) {
    return opwright_bool_value(nullptr,
                               checked(env, env->CallBooleanMethod(object, c.unbox_boolean)));
  }
  if (is(c.dtype)) {
    return opwright_dtype_value(nullptr, checked(env, env->CallIntMethod(object, c.dtype_code)));
  }
  if (is(c.string)) {
    return opwright_string_value(nullptr, strings_.emplace_back(to_string(env, object)).c_str());
  }
  if (!is(c.list)) capi::misuse("an argument is of a class that opwright does not take");
  const Local array = local(env, env->CallObjectMethod(object, c.list_items));
  const std::vector<opwright_value>& items = tuples_.emplace_back(items_of(env, array.get()));
  return opwright_tuple_value(nullptr, items.data(), static_cast<std::uint32_t>(items.size()));
}

Wrt::Wrt(JNIEnv* env, jobjectArray names, jintArray flags) : is_all_(names == nullptr) {
  if (is_all_) return;
  const std::vector<int> bits = to_ints(env, flags);
  // One spare, so that an empty list has an address.
  items_.resize(bits.size() + 1);
  for (jsize i = 0; i < std::ssize(bits); ++i) {
    names_.push_back(to_string(env, item_of(env, names, i).get()));
    items_[i] = {names_.back().c_str(), static_cast<std::uint32_t>(bits[i])};
  }
}

jobject new_object(JNIEnv* env, const opwright_value& value) {
  const Classes& c = classes();
  const auto box = [&](jclass type, jmethodID method, auto primitive) {
    return checked(env, env->CallStaticObjectMethod(type, method, primitive));
  };
  switch (value.kind) {
    case OPWRIGHT_BOOL_VALUE: return box(c.boolean, c.box_boolean, value.as.integer != 0);
    case OPWRIGHT_INT_VALUE: return box(c.integer, c.box_integer, value.as.integer);
    case OPWRIGHT_FLOAT_VALUE: return box(c.real, c.box_real, value.as.real);
    case OPWRIGHT_STRING_VALUE: return new_string(env, value.as.string);
    case OPWRIGHT_DTYPE_VALUE:
      return box(c.dtype, c.dtype_of_code, static_cast<jint>(value.as.integer));
    case OPWRIGHT_TUPLE_VALUE:
      return new_array(env, c.object, value.count,
                       [&](jsize i) { return new_object(env, value.as.items[i]); });
    default: return nullptr;
  }
}

}  // namespace opwright::jni
