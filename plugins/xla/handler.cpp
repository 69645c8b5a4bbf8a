#include "xla/handler.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <new>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "hosts/bound_op.h"
#include "runtime/parallel.h"
#include "support/error.h"
#include "support/progress.h"
#include "xla/huge_pages.h"

namespace opwright::xla {
namespace {

DType dtype_of(int element_type) {
  switch (element_type) {
    case 1: return DType::Bool;
    case 2: return DType::Int8;
    case 3: return DType::Int16;
    case 4: return DType::Int32;
    case 5: return DType::Int64;
    case 6: return DType::UInt8;
    case 7: return DType::UInt16;
    case 8: return DType::UInt32;
    case 9: return DType::UInt64;
    case 10: return DType::Float16;
    case 11: return DType::Float32;
    case 12: return DType::Float64;
    case 16: return DType::BFloat16;
    default:
      throw Error(ErrorKind::Type,
                  fmt::format("XLA's element type {} is not supported", element_type));
  }
}

std::vector<Array> arrays_of(const Buffers& buffers) {
  std::vector<Array> arrays;
  arrays.reserve(buffers.count);
  for (std::int64_t i = 0; i < buffers.count; ++i) {
    if (buffers.kinds[i] != kBufferKind) throw Error(ErrorKind::Type, "expected only buffers");
    const Buffer& buffer = *buffers.items[i];
    arrays.push_back(
        dense_array({}, dtype_of(buffer.element_type), {buffer.sizes, buffer.sizes + buffer.rank}));
    arrays.back().data = buffer.data;
  }
  return arrays;
}

std::string_view view_of(const Text& text) {
  return {text.characters, text.length};
}

std::optional<std::string_view> string_named(const Attributes& attributes, std::string_view name) {
  for (std::int64_t i = 0; i < attributes.count; ++i) {
    if (attributes.kinds[i] == kStringKind && view_of(*attributes.names[i]) == name)
      return view_of(*static_cast<const Text*>(attributes.values[i]));
  }
  return std::nullopt;
}

BoundOp op_of(const Attributes& attributes) {
  if (const auto text = string_named(attributes, "op")) return BoundOp::load(*text);
  throw Error(ErrorKind::Value, "the custom call has no string attribute `op`");
}

void narrow_into(const Array& result, std::span<const std::int64_t> values, const BoundOp& op) {
  auto* next = static_cast<std::int32_t*>(result.data);
  for (const std::int64_t value : values) {
    if (!std::in_range<std::int32_t>(value)) {
      const Signature& signature = op.flat().signature();
      throw Error(ErrorKind::Value,
                  fmt::format("`{}` gives {}, which does not fit in the int32 that JAX makes of an "
                              "int64; set `jax_enable_x64`, or cast the result in the op",
                              signature.name, value),
                  signature.span);
    }
    *next++ = static_cast<std::int32_t>(value);
  }
}

bool succeeded(const Api& api, Failure* failure) {
  if (failure == nullptr) return true;
  Disposal disposal{{sizeof(Disposal)}, failure};
  api.dispose_failure(&disposal);
  return false;
}

/// XLA runs some programs without its pool.
std::optional<runtime::HostThreads> threads_of(CallFrame& frame) {
  if (frame.api->head.size < sizeof(Api)) return std::nullopt;
  std::int64_t count = 0;
  ThreadCountQuery query{{sizeof(ThreadCountQuery)}, frame.context, &count};
  if (!succeeded(*frame.api, frame.api->count_threads(&query))) return std::nullopt;
  const auto schedule = [](void* pool, runtime::HostThreads::Task task, void* data) {
    const auto& call = *static_cast<const CallFrame*>(pool);
    TaskRequest request{{sizeof(TaskRequest)}, call.context, task, data};
    return succeeded(*call.api, call.api->schedule(&request));
  };
  return runtime::HostThreads{
      .count = std::max(static_cast<int>(count), 1), .pool = &frame, .schedule = schedule};
}

void execute(CallFrame& frame, std::span<const Array> results) {
  const BoundOp op = op_of(frame.attributes);
  const auto refuse = [&] {
    throw Error(ErrorKind::Value,
                fmt::format("the results of `{}` do not have the types that it was traced with",
                            op.flat().signature().name));
  };
  std::optional<runtime::BorrowedThreads> borrowed;
  if (const auto threads = threads_of(frame)) borrowed.emplace(*threads);
  std::size_t given = 0;
  std::map<std::size_t, std::vector<std::int64_t>> wide;
  const auto allocate = [&](int, DType dtype, std::span<const std::int64_t> shape) -> void* {
    if (given == results.size()) refuse();
    const Array& result = results[given++];
    const bool is_narrowed = dtype == DType::Int64 && result.dtype == DType::Int32;
    if ((result.dtype != dtype && !is_narrowed) || !std::ranges::equal(result.shape, shape))
      refuse();
    prefer_huge_pages(result);
    if (!is_narrowed) return result.data;
    wide[given - 1].resize(dense_bytes(dtype, shape) / bytes_of(dtype));
    return wide[given - 1].empty() ? result.data : wide[given - 1].data();
  };
  const CompileSubject subject(op.flat().signature().name);
  op.run(arrays_of(frame.operands), allocate);
  if (given != results.size()) refuse();
  for (const auto& [position, values] : wide) narrow_into(results[position], values, op);
}

/// A bad index is not OutOfRange, which to TensorFlow and Keras means that a dataset has ended.
Code code_of(ErrorKind kind) {
  switch (kind) {
    case ErrorKind::Memory: return Code::ResourceExhausted;
    case ErrorKind::Internal: return Code::Internal;
    default: return Code::InvalidArgument;
  }
}

struct Fault {
  Code code;
  std::string message;
};

template <typename Work>
std::optional<Fault> attempt(const CallFrame& frame, const Work& work) {
  try {
    return work();
  } catch (const Error& error) {
    const Code code = code_of(error.kind());
    const auto remark = string_named(frame.attributes, "remark");
    if (!remark || code != Code::InvalidArgument) return Fault{code, error.what()};
    return Fault{code, fmt::format("{}\n{}", error.what(), *remark)};
  } catch (const std::bad_alloc&) {
    return Fault{Code::ResourceExhausted, "there is not enough memory for the op"};
  } catch (const std::exception& error) {
    return Fault{Code::Internal, error.what()};
  }
}

std::span<char> report_among(std::span<const Array> buffers) {
  if (buffers.empty() || buffers.back().dtype != DType::UInt8 || buffers.back().shape.size() != 1 ||
      buffers.back().shape[0] == 0)
    throw Error(ErrorKind::Value, "the custom call has no buffer for a report");
  return {static_cast<char*>(buffers.back().data),
          static_cast<std::size_t>(buffers.back().shape[0])};
}

void write_report(std::span<char> report, const std::optional<Fault>& fault) {
  std::ranges::fill(report, '\0');
  if (!fault) return;
  report[0] = static_cast<char>(fault->code);
  std::size_t length = std::min(fault->message.size(), report.size() - 1);
  // A message that is too long must not end within a character of UTF-8.
  while (length > 0 && (static_cast<unsigned char>(fault->message[length]) & 0xC0U) == 0x80U)
    --length;
  fault->message.copy(report.data() + 1, length);
}

std::optional<Fault> read_report(std::span<const char> report) {
  if (report[0] == 0) return std::nullopt;
  const std::span<const char> text = report.subspan(1);
  const auto is_reported = [&](Code code) { return report[0] == static_cast<char>(code); };
  const Code code = is_reported(Code::ResourceExhausted) ? Code::ResourceExhausted
                    : is_reported(Code::Internal)        ? Code::Internal
                                                         : Code::InvalidArgument;
  return Fault{code, {text.begin(), std::ranges::find(text, '\0')}};
}

std::optional<Fault> serve(CallFrame& frame) {
  const std::optional<std::string_view> failure = string_named(frame.attributes, "failure");
  if (failure == "raise") return read_report(report_among(arrays_of(frame.operands)));
  std::vector<Array> results = arrays_of(frame.results);
  const auto run = [&] {
    execute(frame, results);
    return std::nullopt;
  };
  if (failure != "report") return run();
  const std::span<char> report = report_among(results);
  results.pop_back();
  write_report(report, attempt(frame, run));
  return std::nullopt;
}

}  // namespace

Failure* handle(CallFrame* frame) noexcept {
  Extension* extension = frame->head.extensions;
  if (extension != nullptr && extension->kind == kMetadataExtension) {
    // A runtime refuses a minor version that is newer than its own, and in time an old one too.
    Metadata& metadata = *reinterpret_cast<MetadataQuery*>(extension)->metadata;
    // Those of version 0.1 may ask without saying what their own is.
    const int minor = frame->api == nullptr ? 1 : frame->api->version.minor;
    metadata.version = {{sizeof(Version)}, kMajorVersion, minor};
    metadata.traits = 0;
    return nullptr;
  }
  if (frame->stage != kExecuteStage) return nullptr;
  const std::optional<Fault> fault = attempt(*frame, [&] { return serve(*frame); });
  if (!fault) return nullptr;
  FailureRequest request{{sizeof(FailureRequest)}, fault->message.c_str(), fault->code};
  return frame->api->create_failure(&request);
}

}  // namespace opwright::xla
