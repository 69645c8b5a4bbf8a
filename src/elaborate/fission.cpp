#include "elaborate/fission.h"

#include <fmt/core.h>

#include <algorithm>

#include "ir/traverse.h"

namespace opwright::elaboration {
namespace {

/// Supposes that an iteration of one access and an iteration of another touch the same element, and
/// works out which loop variables must then be equal in the two.
class DependenceTest {
 public:
  DependenceTest(Builder& builder, const Access& first, const Access& second, Exprs equal)
      : builder_(builder), first_(first), second_(second), equal_(std::move(equal)) {
    rename();
  }

  bool is_equal(const Expr& variable) const { return contains(equal_, variable); }

  void set_equal(const Expr& variable) {
    equal_.push_back(variable);
    rename();
  }

  bool is_impossible() const {
    return std::ranges::any_of(
        gaps_, [&](const Polynomial& gap) { return positive(gap) || positive(gap * -1); });
  }

  /// Whether a step of `variable` moves some index further than all else can move it back.
  bool is_selected(const Expr& variable) {
    const Expr twin = renaming_(variable);
    return std::ranges::any_of(gaps_, [&](const Polynomial& gap) {
      const auto [stride, without] = gap.divide({{variable}, 1});
      const auto [twin_stride, rest] = without.divide({{twin}, 1});
      if (stride.as_constant() == 0 || (stride + twin_stride).as_constant() != 0) return false;
      const Polynomial backward = stride * -1;
      return (positive(stride - rest) && positive(stride + rest)) ||
             (positive(backward - rest) && positive(backward + rest));
    });
  }

  /// Finds an index that runs over `range(f(variable), f(variable + 1))` in both. Such ranges are
  /// disjoint if `f` never decreases, which only the data can tell.
  std::optional<Loop> ragged_range(const Expr& variable) {
    for (std::size_t k = 0; k < gaps_.size(); ++k) {
      const std::optional<Loop> a = range_of(first_, k);
      const std::optional<Loop> b = range_of(second_, k);
      if (!a || !b || a->begin != b->begin || a->end != b->end) continue;
      const bool uses_no_other =
          renaming_(a->begin) == substitute(a->begin, variable, renaming_(variable));
      if (uses_no_other && substitute(a->begin, variable, variable + 1) == a->end) return a;
    }
    return std::nullopt;
  }

 private:
  static std::optional<Loop> range_of(const Access& access, std::size_t k) {
    const auto found = std::ranges::find(access.loops, access.index[k], &Loop::variable);
    if (found == access.loops.end()) return std::nullopt;
    Loop loop = *found;
    if (loop.end->op == Op::Select && loop.end[2] == loop.begin) loop.end = Expr(loop.end[1]);
    return loop;
  }

  bool positive(const Polynomial& p) const {
    return facts_->proves_nonnegative(p - 1, kMaxProofSteps);
  }

  /// Gives the second access its own twin of each variable that may differ.
  void rename() {
    renaming_ = {};
    for (const Loop& loop : second_.loops) {
      if (!is_equal(loop.variable)) renaming_.add(loop.variable, variable(loop.variable->name));
    }
    Loops loops = first_.loops;
    for (const Loop& loop : second_.loops) {
      if (is_equal(loop.variable)) continue;
      loops.push_back({renaming_(loop.variable), renaming_(loop.begin), renaming_(loop.end)});
    }
    // A stride may come from data. For it to overflow, an index would have to pass 2^63.
    facts_ = builder_.facts_within(loops, Builder::Data::Trusted);
    gaps_.clear();
    for (std::size_t k = 0; k < first_.index.size(); ++k) {
      gaps_.push_back(facts_->exact_polynomial(first_.index[k] - renaming_(second_.index[k])));
    }
  }

  Builder& builder_;
  const Access& first_;
  const Access& second_;
  Exprs equal_;
  Substitution renaming_;
  /// Within the loops of both.
  std::optional<Facts> facts_;
  /// For each axis, the difference of the two indices.
  std::vector<Polynomial> gaps_;
};

bool commute(const Access& a, const Access& b) {
  return a.combine == b.combine && a.combine != Combine::Assign;
}

[[noreturn]] void refuse_order(const Builder& builder, const Access& earlier, const Access& later,
                               const Loop& loop, const std::string& array) {
  const auto verb = [](const Access& access) { return access.combine ? "written" : "read"; };
  const std::string reason = fmt::format(
      "`{}` is {} here and {} on line {}, and different iterations of the loop over "
      "`{}` may touch the same element",
      array, verb(later), verb(earlier), position_of(earlier.span).line, loop.variable->name);
  if (builder.plan.scratch.insert(later.array).second) throw Replan();
  builder.try_ordering(loop.variable, reason);
  builder.refuse(reason + ". Write that loop as a `for` statement");
}

/// The loops that must keep their order. One stage keeps that of its own.
Loops loops_at_risk(const Access& a, const Access& b) {
  Loops shared(a.loops.begin(),
               std::ranges::mismatch(a.loops, b.loops, {}, &Loop::variable, &Loop::variable).in1);
  const bool is_one_stage = a.combine && a.version == b.version;
  while (is_one_stage && !shared.empty() && !contains(a.steps, shared.back().variable))
    shared.pop_back();
  return shared;
}

void check_rising(Builder& builder, Loops loops, const Loop& range, const std::string& array) {
  const Override<Loops> over(builder.loops, std::move(loops));
  const Override<Exprs> always(builder.conditions, {});
  builder.check(lt(range.end, range.begin), ErrorKind::Value,
                "the ranges of " + quoted(range.variable->name) + " select slices of " +
                    quoted(array) + ", so they must not run backwards, but one goes from " +
                    shown(range.begin) + " to " + shown(range.end));
}

}  // namespace

void require_fission(Builder& builder, const Access& earlier, const Access& later,
                     std::size_t private_loops, const std::string& array) {
  if (commute(earlier, later)) return;
  const Loops shared = loops_at_risk(earlier, later);
  Exprs equal;
  for (std::size_t k = 0; k < shared.size(); ++k) {
    if (k < private_loops || (is_constant(shared[k].begin, 0) && is_constant(shared[k].end, 1))) {
      equal.push_back(shared[k].variable);
    }
  }
  if (equal.size() == shared.size()) return;

  DependenceTest dependence(builder, earlier, later, std::move(equal));
  const auto is_open = [&](const Loop& loop) { return !dependence.is_equal(loop.variable); };
  for (;;) {
    const auto open = std::ranges::find_if(shared, is_open);
    if (open == shared.end() || dependence.is_impossible()) return;
    // Within one iteration of the loops around it, a scan keeps the order of its steps.
    const auto selected = std::ranges::find_if(shared, [&](const Loop& loop) {
      const bool is_in_order = &loop == &*open && contains(later.steps, loop.variable);
      return is_open(loop) && (is_in_order || dependence.is_selected(loop.variable));
    });
    if (selected != shared.end()) {
      dependence.set_equal(selected->variable);
      continue;
    }
    const std::optional<Loop> range = dependence.ragged_range(open->variable);
    const Exprs inner = variables_of(Loops(open + 1, shared.end()));
    if (!range || uses_any(range->begin, inner))
      refuse_order(builder, earlier, later, *open, array);
    check_rising(builder, Loops(shared.begin(), open + 1), *range, array);
    dependence.set_equal(open->variable);
  }
}

}  // namespace opwright::elaboration
