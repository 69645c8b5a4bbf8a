#include "bindings/thread_hooks.h"

#include <utility>

namespace opwright {
namespace {

thread_local Hooks current;

}  // namespace

Hooks current_hooks() {
  return current;
}

void set_current_hooks(Hooks hooks) {
  std::swap(current, hooks);
}

HookScope::HookScope(const Hooks& hooks) : outer_(std::exchange(current, hooks)) {}

HookScope::~HookScope() {
  std::swap(current, outer_);
}

}  // namespace opwright
