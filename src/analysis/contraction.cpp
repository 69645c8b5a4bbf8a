#include "analysis/contraction.h"

#include <algorithm>
#include <array>

#include "analysis/variables.h"

namespace opwright {
namespace {

/// The search is exponential in the parts that it deals. Of more than a few, it leaves out those
/// that can join another at no cost.
constexpr std::size_t kFewParts = 4;
constexpr std::size_t kMostParts = 8;

/// A factor or a condition.
struct Part {
  Exprs variables;
  /// Its bit in the number of a deal, which is set if it goes to the right. Zero, if it only joins
  /// an operand afterwards.
  unsigned bit = 0;
};

/// Gives a bit to each part that is to be dealt, and counts those.
std::size_t choose_dealt(std::vector<Part>& parts, const Exprs& summed) {
  const auto varies = [&](const Part& part) { return !common(part.variables, summed).empty(); };
  const bool are_few = static_cast<std::size_t>(std::ranges::count_if(parts, varies)) <= kFewParts;
  std::size_t count = 0;
  for (Part& part : parts) {
    const auto covers = [&](const Part& other) {
      return is_subset(part.variables, other.variables) &&
             (other.bit != 0 || other.variables.size() > part.variables.size());
    };
    if (varies(part) && (are_few || std::ranges::none_of(parts, covers)) && ++count <= kMostParts)
      part.bit = 1U << (count - 1);
  }
  return count;
}

Contraction dealt(const Term& term, const std::vector<Part>& parts, unsigned deal,
                  const Loops& loops, const Exprs& summed) {
  enum Side : std::uint8_t { Left, Right, Outer };
  std::array<Exprs, 2> used;
  const auto dealt_to = [&](const Part& part) { return (deal & part.bit) != 0 ? Right : Left; };
  for (const Part& part : parts) {
    if (part.bit != 0) used[dealt_to(part)] = united(used[dealt_to(part)], part.variables);
  }
  const auto side_of = [&](const Part& part) {
    if (part.bit != 0) return dealt_to(part);
    if (is_subset(common(part.variables, used[Right]), used[Left])) return Left;
    return is_subset(common(part.variables, used[Left]), used[Right]) ? Right : Outer;
  };
  std::array sides = {Term{term.type}, Term{term.type}, Term{term.type}};
  auto part = parts.begin();
  for (const Factor& factor : term.factors) sides[side_of(*part++)].factors.push_back(factor);
  for (const Expr& e : term.conditions) sides[side_of(*part++)].conditions.push_back(e);
  Contraction contraction = Contraction::of(sides[Left], sides[Right], loops, summed);
  contraction.outer = sides[Outer];
  return contraction;
}

}  // namespace

Contraction Contraction::of(Term left, Term right, const Loops& loops, const Exprs& summed) {
  const Term none{left.type};
  Contraction made{std::move(left), std::move(right), none};
  for (const Loop& loop : loops) {
    const bool is_left = made.left.uses(loop.variable);
    const bool is_right = made.right.uses(loop.variable);
    Loops& kept = is_left == is_right ? made.batch : is_left ? made.rows : made.columns;
    (contains(summed, loop.variable) ? made.inner : kept).push_back(loop);
  }
  return made;
}

Exprs Contraction::shared(const Loops& loops) const {
  return common(variables_in(loops, left.parts()), variables_in(loops, right.parts()));
}

std::vector<Contraction> contractions_of(const Term& term, const Loops& loops,
                                         const Exprs& summed) {
  std::vector<Part> parts;
  for (const Expr& part : term.parts()) parts.push_back({variables_in(loops, {part})});
  const std::size_t count = choose_dealt(parts, summed);
  if (count > kMostParts) return {};
  std::vector<Contraction> all;
  for (const unsigned first : {2U, 1U}) {
    for (unsigned deal = first; deal + 1 < 1U << count; deal += 2)
      all.push_back(dealt(term, parts, deal, loops, summed));
  }
  return all;
}

}  // namespace opwright
