#include "runtime/abi.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <new>

#include "runtime/blocks.h"
#include "runtime/parallel.h"

#include "support/special_functions.h"

namespace opwright::runtime {
namespace {

/// Every empty block. Steps ask for one on each chunk, as the room for no partial results.
alignas(kAlignment) char nothing;

void release_temporary(void* block) {
  count_scratch(-size_of_block(block));
  release_block(block);
}

template <typename T>
bool try_append(std::vector<T>& values, T value) {
  try {
    values.push_back(value);
    return true;
  } catch (const std::bad_alloc&) {
    return false;
  }
}

template <typename Function>
Export export_as(std::string_view name, Function* function) {
  return {name, reinterpret_cast<void*>(function)};
}

}  // namespace

KernelState::~KernelState() {
  for (void* block : blocks) release_temporary(block);
}

std::shared_ptr<void> KernelState::share(void* block) {
  const std::scoped_lock lock(blocks_mutex);
  if (std::erase(blocks, block) > 0) shared.push_back({block, release_temporary});
  const auto found =
      std::ranges::find(shared, block, [](const auto& owner) { return owner.get(); });
  return found == shared.end() ? nullptr : *found;
}

void* ow_allocate(KernelState* call, std::int64_t bytes) {
  if (bytes == 0) return &nothing;
  Block block(acquire_block(bytes));
  const std::scoped_lock lock(call->blocks_mutex);
  if (!block || !try_append(call->blocks, block.get())) return nullptr;
  count_scratch(bytes);
  return block.release();
}

void ow_release(KernelState* call, void* block) {
  if (block == &nothing) return;
  const std::scoped_lock lock(call->blocks_mutex);
  if (std::erase(call->blocks, block) > 0) release_temporary(block);
  std::erase_if(call->shared, [&](const auto& owner) { return owner.get() == block; });
}

void ow_report(KernelState* call, std::int64_t detail) {
  try_append(call->details, detail);
}

std::int64_t ow_extern(KernelState* call, std::int64_t stage, void* const* addresses) {
  return call->handler->call(stage, addresses);
}

std::int64_t ow_thread_count() {
  return usable_threads();
}

std::int64_t ow_parallel(Task body, const std::int64_t* closure, std::int64_t tasks,
                         std::int64_t scratch_bytes) {
  std::atomic<std::int64_t> outcome = kSucceeded;
  const StopFlag& stop = Interruptible::flag();
  const auto run = [&](std::int64_t task, void* scratch) {
    const Interruptible on_this_thread(stop);  // A task may sort.
    const std::int64_t status = body(closure, task, scratch);
    if (status != kSucceeded) outcome = status;
  };
  return parallel_for(tasks, scratch_bytes, run) ? outcome.load() : kOutOfMemory;
}

std::int64_t ow_clock() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

void ow_charge(KernelState* call, std::int64_t clock, std::int64_t start) {
  call->clocks[clock] += ow_clock() - start;
}

double ow_lgamma(double x) {
  return log_gamma(x);
}

double ow_polygamma(double order, double x) {
  return polygamma(order, x);
}

std::span<const Export> exports() {
  static const std::array table = {
      export_as("ow_allocate", ow_allocate),
      export_as("ow_release", ow_release),
      export_as("ow_report", ow_report),
      export_as("ow_extern", ow_extern),
      export_as("ow_thread_count", ow_thread_count),
      export_as("ow_parallel", ow_parallel),
      export_as("ow_multiply", ow_multiply),
      export_as("ow_clock", ow_clock),
      export_as("ow_charge", ow_charge),
      export_as("ow_any_nan", ow_any_nan),
      export_as("ow_fill", ow_fill),
      export_as("ow_merge", ow_merge),
      export_as("ow_order", ow_order),
      export_as("ow_lgamma", ow_lgamma),
      export_as("ow_polygamma", ow_polygamma),
      export_as("ow_open_spills", ow_open_spills),
      export_as("ow_spill", ow_spill),
      export_as("ow_settle", ow_settle),
  };
  return table;
}

}  // namespace opwright::runtime
