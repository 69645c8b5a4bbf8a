#include "gpu/schedule/unify.h"

#include <algorithm>

#include "analysis/access.h"
#include "analysis/facts.h"
#include "analysis/variables.h"
#include "ir/traverse.h"

namespace opwright::gpu {
namespace {

/// Indices are compared no deeper than this, as their DAGs may be large as trees.
constexpr int kDeepest = 5;

Loops loops_in(const std::vector<Nest>& nests) {
  Loops loops;
  for (const Nest& nest : nests)
    loops = joined({loops, loops_without(nest.loops(), variables_of(loops))});
  return loops;
}

Exprs loads_of(const std::vector<Nest>& nests) {
  Exprs roots;
  for (const Nest& nest : nests) roots = joined({roots, expressions_of(nest)});
  Exprs loads = loads_in(roots);
  std::ranges::stable_sort(loads, std::greater(),
                           [](const Expr& load) { return load->variables.size(); });
  return loads;
}

class Unifier {
 public:
  Unifier(const Program& program, const std::vector<Nest>& earlier, const std::vector<Nest>& later)
      : facts_(program), later_(later), targets_(loops_in(earlier)), sources_(loops_in(later)) {}

  Exprs from;
  Exprs to;

  void match(const Expr& source, const Expr& target, int depth = 0) {
    if (source->op != target->op || source->tensor != target->tensor || depth > kDeepest) return;
    if (source->op == Op::Variable) return pair(source, target);
    for (std::size_t k = 0; k < source->args.size(); ++k) match(source[k], target[k], depth + 1);
  }

 private:
  void pair(const Expr& source, const Expr& target) {
    const auto own = std::ranges::find(sources_, source, &Loop::variable);
    const auto other = std::ranges::find(targets_, target, &Loop::variable);
    if (own == sources_.end() || other == targets_.end() || contains(from, source)) return;
    match(own->begin, other->begin);
    match(own->end, other->end);
    Substitution rename(from, to);
    const auto is_same = [&](const Expr& a, const Expr& b) {
      return rename(a) == b || (!b->reads_memory && facts_.proves_equal(rename(a), b));
    };
    const auto has_both = [&](const Nest& nest) {
      const Exprs variables = variables_of(nest.loops());
      return contains(variables, source) && contains(rename(variables), target);
    };
    if (!is_same(own->begin, other->begin) || !is_same(own->end, other->end) ||
        std::ranges::any_of(later_, has_both))
      return;
    from.push_back(source);
    to.push_back(target);
  }

  Facts facts_;
  const std::vector<Nest>& later_;
  Loops targets_;
  Loops sources_;
};

}  // namespace

std::vector<Nest> unified(const Program& program, const std::vector<Nest>& earlier,
                          std::vector<Nest> later) {
  Unifier unifier(program, earlier, later);
  const Exprs loads = loads_of(later);
  const Exprs earlier_loads = loads_of(earlier);
  for (const Nest& nest : earlier) {
    for (const Write& write : nest.writes) {
      for (const Expr& load : loads) unifier.match(load, program.load(write.tensor, write.index));
    }
  }
  for (const Nest& nest : later) {
    for (const Write& write : nest.writes) {
      for (const Expr& load : earlier_loads)
        unifier.match(program.load(write.tensor, write.index), load);
    }
  }
  for (const Expr& load : loads) {
    for (const Expr& other : earlier_loads) unifier.match(load, other);
  }
  for (const Nest& nest : later) {
    for (const Nest& other : earlier) {
      if (nest.is_merge && other.is_merge)
        unifier.match(nest.reduced[0].variable, other.reduced[0].variable);
    }
  }
  for (Nest& nest : later) nest = renamed(std::move(nest), unifier.from, unifier.to);
  return later;
}

}  // namespace opwright::gpu
