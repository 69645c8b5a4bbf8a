#include "cpu/loops/runtime_calls.h"

namespace opwright::loops {

Expr invoke(Block& block, std::string function, Exprs arguments) {
  Expr result = variable(function);
  block.emplace_back(Invoke{result, std::move(function), std::move(arguments)});
  return result;
}

void require_memory(Block& block, const Expr& address) {
  block.emplace_back(If{eq(address, 0), {Return{kOutOfMemory}}});
}

void propagate(Block& block, const Expr& status) {
  block.emplace_back(If{ne(status, kSucceeded), {Return{status}}});
}

void run_tasks(Block& block, Parallel tasks) {
  const Expr status = tasks.status;
  block.emplace_back(std::move(tasks));
  propagate(block, status);
}

void append_step(Block& block, Block step, std::size_t count) {
  if (count <= costs::kMostInlinedSteps) return append(block, std::move(step));
  Parallel once{variable("status"), variable("task"), 1, variable("scratch"), 0};
  once.name = "step";
  once.body = std::move(step);
  run_tasks(block, std::move(once));
}

Expr byte_count(const Expr& bytes) {
  return select(lt(bytes, real(0x1p53)), cast(DType::Int64, bytes), -1);
}

Expr allocate(Block& block, const Context& context, const Expr& bytes) {
  Expr base = invoke(block, "ow_allocate", {context.call, byte_count(bytes)});
  require_memory(block, base);
  return base;
}

void release(Block& block, const Context& context, const Expr& base) {
  invoke(block, "ow_release", {context.call, base});
}

void fill(Block& block, const Expr& base, DType dtype, const Expr& count, const Expr& value) {
  std::int64_t bits = 0;
  write_element(&bits, dtype, value->value);
  invoke(block, "ow_fill", {base, code_of(dtype), count, bits});
}

}  // namespace opwright::loops
