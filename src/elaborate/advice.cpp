#include "elaborate/advice.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <vector>

#include "elaborate/builtins.h"
#include "support/lists.h"

namespace opwright::elaboration {
namespace {

constexpr auto kEquivalents = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"abs", "write `abs(x)`"},
    {"clamp", "write `clamp(x, lo, hi)`"},
    {"clone", "write `x.copy()`"},
    {"contiguous", "leave it out, as the compiler chooses layouts"},
    {"detach", "write `stop_gradient(x)`"},
    {"device", "leave it out, as an op runs where its arguments are"},
    {"dim", "write `x.ndim`"},
    {"double", "write `x.astype(float64)`"},
    {"expand", "write `broadcast_to(x, shape)`"},
    {"float", "write `x.astype(float32)`"},
    {"gather", "write `take_along_axis(x, indices, axis)`"},
    {"long", "write `x.astype(int64)`"},
    {"matmul", "write `x @ y`"},
    {"new_zeros", "write `zeros(shape, x.dtype)`"},
    {"numel", "write `x.size`"},
    {"permute", "write `x.transpose(...)`"},
    {"pow", "write `x ** n`"},
    {"to", "write `x.astype(dtype)`"},
    {"unsqueeze", "index with None, as in `x[:, None]`"},
});

/// A longer name is not compared, which bounds the time that a message takes.
constexpr std::size_t kLongestName = 64;

/// Levenshtein's: the fewest insertions, deletions and changes that turn `a` into `b`.
std::size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector row = iota<std::size_t>(b.size() + 1);
  for (const char c : a) {
    std::size_t diagonal = row[0]++;
    for (std::size_t j = 0; j < b.size(); ++j) {
      const std::size_t changed = diagonal + (c == b[j] ? 0 : 1);
      diagonal = row[j + 1];
      row[j + 1] = std::min({changed, row[j] + 1, row[j + 1] + 1});
    }
  }
  return row.back();
}

}  // namespace

std::string advice_on_spelling(std::string_view name, std::span<const std::string_view> known) {
  if (name.size() > kLongestName) return "";
  std::string_view nearest;
  std::size_t least = ((name.size() + 1) / 3) + 1;
  for (const std::string_view other : known) {
    if (other.size() >= name.size() + least || other.size() + least <= name.size()) continue;
    if (const std::size_t distance = edit_distance(name, other); distance < least) {
      nearest = other;
      least = distance;
    }
  }
  return nearest.empty() ? "" : fmt::format("; did you mean `{}`?", nearest);
}

std::string advice_on_attribute(std::string_view name, std::span<const std::string_view> known) {
  for (const auto& [foreign, remedy] : kEquivalents) {
    if (foreign == name) return fmt::format("; {}", remedy);
  }
  if (const auto found = lang_members().find(name);
      found != lang_members().end() && found->second.is<Primitive>()) {
    return fmt::format("; write `{}(x)`, from opwright.lang", name);
  }
  const std::string spelling = advice_on_spelling(name, known);
  return spelling.empty() ? fmt::format("; an array has {}", fmt::join(known, ", ")) : spelling;
}

}  // namespace opwright::elaboration
