#pragma once

#include "hooks/hooks.h"

/// In Python, C and Java, a hook holds for what a thread calls within a scope. This is the only
/// place that knows so: each binding passes these hooks to the core, in the context of a call.
namespace opwright {

/// A copy, as a hook's function may change the thread's hooks in mid-call.
Hooks current_hooks();
void set_current_hooks(Hooks hooks);

/// Puts `hooks`, and no others, in force on this thread for as long as it lives. A binding runs a
/// user's function within one, as the core may call that on any thread.
class HookScope {
 public:
  explicit HookScope(const Hooks& hooks);
  HookScope(const HookScope&) = delete;
  HookScope& operator=(const HookScope&) = delete;
  ~HookScope();

 private:
  Hooks outer_;
};

}  // namespace opwright
