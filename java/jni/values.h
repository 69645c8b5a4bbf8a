#pragma once

#include <deque>

#include "jvm.h"

/// Between Java's objects and the values of the C interface.
namespace opwright::jni {

/// What an `org.opwright.Arguments` holds.
class Values {
 public:
  Values(JNIEnv* env, jobject arguments);
  Values(const Values&) = delete;
  Values& operator=(const Values&) = delete;

  const opwright_value* data() const { return values_.data(); }
  std::size_t size() const { return values_.size(); }

 private:
  std::vector<opwright_value> items_of(JNIEnv* env, jobject array);
  opwright_value value_of(JNIEnv* env, jobject object);

  // A deque leaves its items where they are, so the values can point to them.
  std::deque<std::string> strings_;
  std::deque<std::vector<opwright_value>> tuples_;
  std::vector<opwright_value> values_;
};

/// The parameters of an `org.opwright.Wrt`.
class Wrt {
 public:
  Wrt(JNIEnv* env, jobjectArray names, jintArray flags);
  Wrt(const Wrt&) = delete;
  Wrt& operator=(const Wrt&) = delete;

  /// Null for all, and never for none.
  const opwright_wrt* data() const { return is_all_ ? nullptr : items_.data(); }
  std::size_t size() const { return names_.size(); }

 private:
  bool is_all_;
  std::deque<std::string> names_;
  std::vector<opwright_wrt> items_;
};

/// A constant as an object, with an array for a tuple.
jobject new_object(JNIEnv* env, const opwright_value& value);

}  // namespace opwright::jni
