#include "export/tables.h"

#include <fmt/args.h>
#include <fmt/format.h>

#include "export/standalone/tables.h"

namespace opwright {
namespace {

using glue::Bytes;
using standalone::Status;

/// Appends a `standalone::List` of what `record_of` makes of each item.
template <typename Items, typename RecordOf>
void add_list(Record& record, const Items& items, const RecordOf& record_of) {
  Record words;
  for (const auto& item : items) {
    const Record& more = record_of(item);
    append(words, more);
  }
  record.emplace_back(std::int64_t{std::ssize(items)});
  record.emplace_back(std::move(words));
}

template <typename T>
Record number(T value) {
  return {glue::Word(static_cast<std::int64_t>(value))};
}

Record address_of(std::string bytes) {
  return {glue::Word(Bytes{std::move(bytes)})};
}

Status status_of(ErrorKind kind) {
  switch (kind) {
    case ErrorKind::Compile: return Status::NotExported;
    case ErrorKind::Type: return Status::TypeError;
    case ErrorKind::Index: return Status::IndexError;
    case ErrorKind::ZeroDivision: return Status::ZeroDivisionError;
    case ErrorKind::Memory: return Status::MemoryError;
    default: return Status::ValueError;
  }
}

/// The whole text of the check's error, place and caret included, cut at each detail.
std::vector<std::string> pieces_of(const Check& check) {
  const std::string unformatted = Error(check.kind, check.message, check.span).what();
  std::string marker = "<detail>";
  while (unformatted.find(marker) != std::string::npos) marker.insert(1, "another ");
  fmt::dynamic_format_arg_store<fmt::format_context> markers;
  for (std::size_t i = 0; i < check.details.size(); ++i) markers.push_back(marker);
  const std::string text =
      Error(check.kind, fmt::vformat(check.message, markers), check.span).what();

  std::vector<std::string> pieces;
  for (std::size_t begin = 0; pieces.size() <= check.details.size();) {
    const std::size_t end = std::min(text.find(marker, begin), text.size());
    pieces.push_back(text.substr(begin, end - begin));
    begin = std::min(end + marker.size(), text.size());
  }
  return pieces;
}

Record failure_record(const Check& check) {
  Record record = number(status_of(check.kind));
  add_list(record, pieces_of(check), address_of);
  add_list(record, check.details, [](const Expr& detail) { return number(detail->type); });
  return record;
}

Record operand_record(const Port& port) {
  return {Bytes{port.name}, static_cast<std::int64_t>(port.dtype),
          port.rank ? *port.rank : standalone::kScalar};
}

}  // namespace

Record code_record(const std::array<std::string, 3>& kernels, const Program& program) {
  Record record;
  for (const std::string& kernel : kernels) record.emplace_back(glue::Symbol{kernel});
  add_list(record, tables_of(program), [&](TensorId id) {
    const Array& table = *program.tensors[id].contents;
    return address_of(
        std::string(static_cast<const char*>(table.data), dense_bytes(table.dtype, table.shape)));
  });
  add_list(record, program.checks, failure_record);
  return record;
}

Record library_record(const Interface& interface, Record selector,
                      const std::vector<Record>& cases) {
  Record record;
  add_list(record, interface.operands, operand_record);
  add_list(record, interface.results, operand_record);
  add_list(record, interface.sources, number<int>);
  record.emplace_back(std::move(selector));
  add_list(record, cases, std::identity());
  return record;
}

}  // namespace opwright
