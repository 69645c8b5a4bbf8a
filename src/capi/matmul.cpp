// Each thread's stack of replacements for matrix products.

#include <fmt/core.h>

#include <utility>
#include <vector>

#include "bindings/thread_hooks.h"
#include "call/hook_ops.h"
#include "capi/errors.h"
#include "capi/tensors.h"

namespace opwright::capi {
namespace {

/// The hooks that were in force before each push.
thread_local std::vector<Hooks> outer_hooks;

void push(MatmulReplacement multiply, std::uint32_t flags) {
  if ((flags & ~(OPWRIGHT_FORWARD_ONLY | OPWRIGHT_ALLOW_UNREPLACED)) != 0) {
    misuse(fmt::format("`flags` has unknown bits: {:#x}", flags));
  }
  MatmulHook hook{.multiply = std::move(multiply),
                  .forward_only = (flags & OPWRIGHT_FORWARD_ONLY) != 0};
  if ((flags & OPWRIGHT_ALLOW_UNREPLACED) != 0) hook.allowed = {"*"};
  Hooks inner = current_hooks().with(std::move(hook));
  outer_hooks.push_back(current_hooks());
  set_current_hooks(std::move(inner));
}

void multiply_with(opwright_matmul matmul, void* context, const Array& a, const Array& b,
                   const Array& product) {
  const TensorObject left = tensor_object(a);
  const TensorObject right = tensor_object(b);
  const TensorObject result = tensor_object(product);
  const opwright_view left_view = view_of(left);
  const opwright_view right_view = view_of(right);
  const opwright_view result_view = view_of(result);
  if (const char* reason = matmul(context, &left_view, &right_view, &result_view)) {
    throw Failure(OPWRIGHT_HOOK_ERROR, fmt::format("the matmul function failed: {}", reason));
  }
}

}  // namespace
}  // namespace opwright::capi

using namespace opwright;
using namespace opwright::capi;

opwright_status opwright_push_matmul(opwright_matmul matmul, opwright_deleter deleter,
                                     void* context, uint32_t flags) {
  return guard([&] {
    required(matmul, "matmul");
    const auto owner = std::make_shared<Adopted>();
    const auto multiply = [matmul, context, owner](const Array& a, const Array& b, const Array& c,
                                                   const ProductCall& call) {
      const HookScope scope(*call.others);
      multiply_with(matmul, context, a, b, c);
    };
    push(multiply, flags);
    owner->arm(deleter, context);
  });
}

opwright_status opwright_push_matmul_op(const opwright_op* op, uint32_t flags) {
  return guard([&] { push(multiply_by(use(op, "op")->op), flags); });
}

opwright_status opwright_pop_matmul() {
  return guard([] {
    if (outer_hooks.empty()) misuse("this thread has pushed no matmul function to pop");
    Hooks outer = std::move(outer_hooks.back());
    outer_hooks.pop_back();
    set_current_hooks(std::move(outer));
  });
}
