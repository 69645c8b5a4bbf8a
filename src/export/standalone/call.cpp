#include "call.h"

#include <algorithm>
#include <bit>
#include <new>

#include "messages.h"
#include "runtime/cpu.h"

namespace opwright::standalone {
namespace {

using runtime::VectorUnit;

/// `portable_processor` counts on a little more than the runtime's own kernels do.
VectorUnit usable_unit() {
  const VectorUnit unit = runtime::vector_unit();
#if defined(__x86_64__)
  if (!__builtin_cpu_supports("f16c") || !__builtin_cpu_supports("bmi") ||
      !__builtin_cpu_supports("bmi2")) {
    return VectorUnit::Baseline;
  }
#endif
  return unit;
}

std::string named(const Operand& operand, const char* role) {
  return std::string(role) + '`' + operand.name + '`';
}

[[noreturn]] void refuse(Status status, const Operand& operand, const char* role,
                         const std::string& fault) {
  throw Refusal{status, named(operand, role) + ' ' + fault};
}

std::int64_t element_bytes(const Operand& operand) {
  return bytes_of(static_cast<DType>(operand.dtype));
}

std::int64_t bytes_for(const Operand& operand, const char* role,
                       std::span<const std::int64_t> shape) {
  std::int64_t bytes = element_bytes(operand);
  for (const std::int64_t size : shape) {
    if (size < 0)
      refuse(Status::ValueError, operand, role, "has a negative size: " + text_of(shape));
    // Strides must fit even where the tensor is empty.
    if (__builtin_mul_overflow(bytes, std::max<std::int64_t>(size, 1), &bytes))
      refuse(Status::MemoryError, operand, role, "is too large: " + text_of(shape));
  }
  return std::ranges::find(shape, 0) == shape.end() ? bytes : 0;
}

}  // namespace

ExportedCall::ExportedCall(const Library& library, const std::int64_t* arguments, bool has_data)
    : library_(library), next_(arguments) {
  for (const Operand& operand : library.operands) {
    if (operand.rank == kScalar) {
      symbols_.push_back(*next_++);
      operand_shapes_.emplace_back();
      continue;
    }
    const std::int64_t data = has_data ? *next_++ : 0;
    const Shape shape = operand_shapes_.emplace_back(take_shape(operand, ""), operand.rank);
    bytes_for(operand, "", shape);
    symbols_.insert(symbols_.end(), shape.begin(), shape.end());
    if (has_data) pass(data, operand, "", shape, false);
  }
  select();
}

void ExportedCall::select() {
  selection_ = run(*library_.selector, symbols_);
  std::int64_t expected = 1;
  for (const Operand& result : library_.results) expected += result.rank;
  if (std::ssize(selection_) != expected) throw std::bad_alloc();

  case_ = &library_.cases[selection_[0]];
  const std::int64_t* sizes = selection_.data() + 1;
  for (const Operand& result : library_.results) {
    bytes_for(result, "", result_shapes_.emplace_back(sizes, result.rank));
    sizes += result.rank;
  }
}

std::int64_t* ExportedCall::take_shape(const Operand& operand, const char* role) {
  if (operand.rank == 0) return nullptr;
  if (*next_ == 0) refuse(Status::UsageError, operand, role, "has a null pointer for its shape");
  return std::bit_cast<std::int64_t*>(*next_++);
}

void ExportedCall::take_like_result(std::int64_t result, const char* role, bool is_written) {
  const Operand& operand = library_.results[result];
  const std::int64_t data = *next_++;
  const Shape given(take_shape(operand, role), operand.rank);
  const Shape wanted = result_shapes_[result];
  if (!std::ranges::equal(given, wanted)) {
    refuse(Status::ValueError, operand, role,
           "must have shape " + text_of(wanted) + ", and has " + text_of(given));
  }
  pass(data, operand, role, wanted, is_written);
}

// What is read always comes before what is written.
void ExportedCall::pass(std::int64_t data, const Operand& operand, const char* role, Shape shape,
                        bool is_written) {
  const std::int64_t bytes = bytes_for(operand, role, shape);
  if (bytes == 0) {
    static std::int64_t nothing = 0;
    addresses_.push_back(std::bit_cast<std::int64_t>(&nothing));
    return;
  }
  if (data == 0) refuse(Status::UsageError, operand, role, "has a null pointer for its data");
  if (data % element_bytes(operand) != 0)
    refuse(Status::UsageError, operand, role, "is not aligned for its elements");
  const auto begin = static_cast<std::uintptr_t>(data);
  const Buffer buffer{&operand, role, begin, begin + bytes};
  for (const Buffer& other : buffers_) {
    if (is_written && buffer.begin < other.end && other.begin < buffer.end)
      refuse(Status::UsageError, operand, role, "overlaps " + named(*other.operand, other.role));
  }
  buffers_.push_back(buffer);
  addresses_.push_back(data);
}

std::vector<std::int64_t> ExportedCall::run(const Code& code, std::vector<std::int64_t> words) {
  static const VectorUnit unit = usable_unit();
  for (const void* table : code.tables) words.push_back(std::bit_cast<std::int64_t>(table));
  runtime::KernelState call;
  const std::int64_t status = code.kernels[static_cast<std::size_t>(unit)](&call, words.data());
  if (status == runtime::kSucceeded) return std::move(call.details);
  if (status < 0) throw std::bad_alloc();
  throw refusal_of(code.failures[status], call.details);
}

void ExportedCall::give_shapes() {
  for (std::int64_t i = 0; i < library_.results.count; ++i)
    std::ranges::copy(result_shapes_[i], take_shape(library_.results[i], ""));
}

void ExportedCall::run_forward() {
  for (std::int64_t i = 0; i < library_.results.count; ++i) take_like_result(i, "", true);
  run(*case_->forward, words());
}

void ExportedCall::run_gradients() {
  for (std::int64_t i = 0; i < library_.results.count; ++i) {
    if (is_float(static_cast<DType>(library_.results[i].dtype)))
      take_like_result(i, "the cotangent of ", false);
  }
  for (const std::int64_t source : library_.sources)
    pass(*next_++, library_.operands[source], "the gradient of ", operand_shapes_[source], true);
  run(*case_->gradients, words());
}

std::vector<std::int64_t> ExportedCall::words() const {
  std::vector<std::int64_t> all = symbols_;
  all.insert(all.end(), addresses_.begin(), addresses_.end());
  return all;
}

}  // namespace opwright::standalone
