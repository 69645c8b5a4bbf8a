#include "hosts/description.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "hosts/literal.h"
#include "support/error.h"

namespace opwright {
namespace {

constexpr int kFormatVersion = 3;
/// That of a text which names none.
constexpr int kFirstLibraryEdition = 1;
/// Bounds what a damaged text can ask for: a list's length, or a line or column.
constexpr std::int64_t kLargestNumber = 1 << 24;

using Items = std::vector<Attribute>;

Attribute number(int value) {
  return {std::int64_t{value}};
}

Attribute numbers(const std::vector<int>& values) {
  Items items = mapped(values, [&](int value) { return number(value); });
  return {std::move(items)};
}

std::string line_of(std::string_view keyword, const Attribute& value) {
  return fmt::format("{} {}\n", keyword, format_literal(value));
}

std::string line_of(const Slot& slot) {
  const Attribute name{slot.parameter};
  switch (slot.kind) {
    case Slot::Kind::Fixed: return line_of("fixed", {Items{name, slot.value}});
    case Slot::Kind::List: return line_of("list", {Items{name, number(slot.length)}});
    case Slot::Kind::Int: return line_of("int", name);
    case Slot::Kind::Float: return line_of("float", name);
    case Slot::Kind::Operand: break;
  }
  return line_of("operand", name);
}

std::string line_of(const Derivation& step) {
  switch (step.kind) {
    case Derivation::Kind::Tangent: return line_of("tangent", numbers(step.operands));
    case Derivation::Kind::Batch: return line_of("batch", numbers(step.operands));
    case Derivation::Kind::Stash: return line_of("stash", numbers(step.operands));
    case Derivation::Kind::Resume: return line_of("resume", {});
    case Derivation::Kind::Adjoint: break;
  }
  return line_of("adjoint",
                 {Items{numbers(step.operands), numbers(step.results), numbers(step.sparse)}});
}

int version_of(const Description& description) {
  if (description.library_edition != kFirstLibraryEdition) return 3;
  const auto has_stand_ins = [](const Derivation& step) { return !step.unread.empty(); };
  if (std::ranges::any_of(description.derivations, has_stand_ins)) return 3;
  const auto is_new = [](const Derivation& step) {
    return step.kind == Derivation::Kind::Stash || step.kind == Derivation::Kind::Resume;
  };
  return std::ranges::any_of(description.derivations, is_new) || !description.hooks.empty() ? 2 : 1;
}

[[noreturn]] void refuse() {
  throw Error(ErrorKind::Value, "the stored description of an op is damaged");
}

template <typename T>
const T& as(const Attribute& attribute) {
  const T* value = std::get_if<T>(&attribute.value);
  if (value == nullptr) refuse();
  return *value;
}

const Items& as_items(const Attribute& attribute, std::size_t count) {
  const auto& items = as<Items>(attribute);
  if (items.size() != count) refuse();
  return items;
}

int as_number(const Attribute& attribute, std::int64_t least = 0) {
  const auto value = as<std::int64_t>(attribute);
  if (value < least || value > kLargestNumber) refuse();
  return static_cast<int>(value);
}

std::vector<int> as_numbers(const Attribute& attribute) {
  return mapped(as<Items>(attribute), [&](const Attribute& item) { return as_number(item); });
}

void add_fact(Description& to, std::string_view keyword, const Attribute& value) {
  if (keyword == "op") {
    to.lineage.name = as<std::string>(value);
  } else if (keyword == "library") {
    to.library_edition = as_number(value, kFirstLibraryEdition);
    if (to.library_edition > kLibraryEdition) {
      throw Error(ErrorKind::Value,
                  "this op was stored with a later edition of opwright.ops; upgrade opwright");
    }
  } else if (keyword == "adjoint_op") {
    to.lineage.adjoints.emplace_back();
    if (value.value.index() != 0) to.lineage.adjoints.back() = as_numbers(value);
  } else if (keyword == "operand") {
    to.slots.push_back({as<std::string>(value)});
  } else if (keyword == "int" || keyword == "float") {
    to.slots.push_back(
        {as<std::string>(value), keyword == "int" ? Slot::Kind::Int : Slot::Kind::Float});
  } else if (keyword == "fixed") {
    const Items& items = as_items(value, 2);
    to.slots.push_back({as<std::string>(items[0]), Slot::Kind::Fixed, items[1]});
  } else if (keyword == "list") {
    const Items& items = as_items(value, 2);
    to.slots.push_back({as<std::string>(items[0]), Slot::Kind::List, {}, as_number(items[1])});
  } else if (keyword == "adjoint") {
    const Items& items = as_items(value, 3);
    to.derivations.push_back({Derivation::Kind::Adjoint, as_numbers(items[0]), as_numbers(items[1]),
                              as_numbers(items[2])});
  } else if (keyword == "tangent") {
    to.derivations.push_back({Derivation::Kind::Tangent, as_numbers(value)});
  } else if (keyword == "batch") {
    to.derivations.push_back({Derivation::Kind::Batch, as_numbers(value)});
  } else if (keyword == "stash") {
    to.derivations.push_back({Derivation::Kind::Stash, as_numbers(value)});
  } else if (keyword == "resume" && value.value.index() == 0) {
    to.derivations.push_back({Derivation::Kind::Resume});
  } else if (keyword == "unread" && !to.derivations.empty()) {
    to.derivations.back().unread = as_numbers(value);
  } else if (keyword == "hooks") {
    to.hooks = as<std::string>(value);
  } else if (keyword == "origin") {
    const Items& items = as_items(value, 5);
    to.source.origins.push_back({.text_line = as_number(items[0]),
                                 .file = as<std::string>(items[2]),
                                 .file_line = as_number(items[3]),
                                 .indent = as_number(items[4], -kLargestNumber),
                                 .text_column = as_number(items[1])});
  } else {
    refuse();
  }
}

std::pair<std::string_view, Attribute> take_fact(std::string_view& text) {
  const std::size_t end = text.find('\n');
  const std::size_t space = text.find(' ');
  if (end == std::string_view::npos || space > end) refuse();
  const std::string_view keyword = text.substr(0, space);
  std::optional<Attribute> value = parse_literal(text.substr(space + 1, end - space - 1));
  if (!value) refuse();
  text.remove_prefix(end + 1);
  return {keyword, std::move(*value)};
}

}  // namespace

Source without_folders(Source source) {
  for (Origin& origin : source.origins) origin.file.erase(0, origin.file.rfind('/') + 1);
  return source;
}

std::string format_description(const Description& description) {
  std::string text = line_of("opwright", number(version_of(description)));
  text += line_of("op", {description.lineage.name});
  if (description.library_edition != kFirstLibraryEdition)
    text += line_of("library", number(description.library_edition));
  for (const auto& parameters : description.lineage.adjoints) {
    text += line_of("adjoint_op", parameters ? numbers(*parameters) : Attribute{});
  }
  for (const Slot& slot : description.slots) text += line_of(slot);
  for (const Derivation& step : description.derivations) {
    text += line_of(step);
    if (!step.unread.empty()) text += line_of("unread", numbers(step.unread));
  }
  if (!description.hooks.empty()) text += line_of("hooks", {description.hooks});
  for (const Origin& origin : description.source.origins) {
    text += line_of(
        "origin", {Items{number(origin.text_line), number(origin.text_column),
                         Attribute{origin.file}, number(origin.file_line), number(origin.indent)}});
  }
  return text + "source\n" + description.source.text;
}

Source pinned_source(const Description& description) {
  Source source = description.source;
  if (description.library_edition != kLibraryEdition)
    source.text += fmt::format("\n__library_edition__ = {}\n", description.library_edition);
  return source;
}

Description parse_description(std::string_view text) {
  const auto [product, version] = take_fact(text);
  if (product != "opwright") refuse();
  if (as_number(version, 1) > kFormatVersion) {
    throw Error(ErrorKind::Value,
                fmt::format("this op was stored in format {}, and this release of opwright reads "
                            "up to format {}; upgrade opwright",
                            as_number(version), kFormatVersion));
  }
  constexpr std::string_view kLastLine = "source\n";
  Description description{.library_edition = kFirstLibraryEdition};
  while (!text.starts_with(kLastLine)) {
    const auto [keyword, value] = take_fact(text);
    add_fact(description, keyword, value);
  }
  description.source.text = text.substr(kLastLine.size());
  return description;
}

}  // namespace opwright
