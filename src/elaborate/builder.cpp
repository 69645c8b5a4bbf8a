#include "elaborate/builder.h"

#include <fmt/core.h>

#include <algorithm>
#include <iterator>
#include <ranges>

#include "analysis/magnitudes.h"
#include "analysis/variables.h"
#include "elaborate/failure_record.h"
#include "ir/evaluate.h"
#include "ir/traverse.h"

namespace opwright::elaboration {
namespace {

constexpr std::size_t kMaxStages = 4000;
constexpr std::size_t kMaxChecks = 50000;
constexpr std::ptrdiff_t kChecksLookedBack = 16;

const Exprs& all_axes() {
  static const Exprs kAxes = axis_variables(kMaxRank);
  return kAxes;
}

/// Renames a binder that is one of the shared axes.
void freshen(Expr& binder, Substitution& renaming) {
  if (!contains(all_axes(), binder)) return;
  const Expr fresh = variable(binder->name);
  renaming.add(binder, fresh);
  binder = fresh;
}

bool is_inequality(const Expr& condition) {
  const Expr& test = condition->op == Op::Not ? condition[0] : condition;
  return test->op == Op::Lt || test->op == Op::Le;
}

}  // namespace

const Expr& axis(std::size_t k) {
  if (k >= kMaxRank) {
    throw Error(ErrorKind::Compile, fmt::format("an array has more than {} axes", kMaxRank));
  }
  return all_axes()[k];
}

Exprs axes(std::size_t rank) {
  Exprs list;
  for (std::size_t k = 0; k < rank; ++k) list.push_back(axis(k));
  return list;
}

Expr at_index(const Expr& e, const Exprs& index) {
  return Substitution(axes(index.size()), index)(e);
}

Builder::Builder(Program start, Specialisation& specialisation, Plan& shared_plan)
    : program(std::move(start)), sizes(specialisation), plan(shared_plan), facts_(program) {
  facts_.trust_arithmetic(trust(Data::MayWrap));
}

Span Builder::span() const {
  return place.caller != nullptr ? *place.caller : place.span != nullptr ? *place.span : Span();
}

Expr Builder::path_since(const Exprs& earlier) const {
  return conjunction({std::ranges::mismatch(conditions, earlier).in1, conditions.end()});
}

Loops Builder::loops_over(const Exprs& shape) const {
  Loops nest;
  for (std::size_t k = 0; k < shape.size(); ++k) nest.push_back({axis(k), 0, shape[k], span()});
  return nest;
}

Loops Builder::rows_of(Loops nest) const {
  for (const OpenScan& open : scans) nest = loops_without(std::move(nest), {open.loop.variable});
  return nest;
}

Expr Builder::in_steps(Expr e) const {
  for (const OpenScan& open : std::views::reverse(scans)) {
    const auto& [variable, begin, end, span] = open.loop;
    e = substitute(substitute(e, variable - begin, open.scan.step), variable,
                   begin + open.scan.step);
  }
  return e;
}

Compute Builder::in_steps(Compute stage) const {
  if (scans.empty()) return stage;
  stage.loops = rows_of(std::move(stage.loops));
  return map_expressions(std::move(stage), [&](const Expr& e) { return in_steps(e); });
}

bool Builder::reads_state(const Exprs& expressions) const {
  return !scans.empty() && std::ranges::any_of(tensors_read(expressions), [&](TensorId tensor) {
    return state.contains(tensor);
  });
}

Text Builder::in_context(const Text& cause) const {
  if (place.caller == nullptr) return cause;
  const Position inner = position_of(*place.span);
  return cause + fmt::format(" (in `{}`, at {}:{})", place.callee, inner.file, inner.line);
}

void Builder::fail(ErrorKind kind, const Text& cause) const {
  const auto known = [&](const Expr& e) { return sizes.knows(e); };
  for (const Check& earlier : program.checks) {
    if (earlier.loops.empty() && known(earlier.failure) &&
        std::ranges::all_of(earlier.details, known) && sizes.peek(earlier.failure).integer != 0) {
      // A search for example sizes takes the last condition for the one to avoid.
      sizes.decide(earlier.failure);
      throw error_of(earlier, mapped(earlier.details, [&](auto& e) { return sizes.peek(e); }));
    }
  }
  const Text text = in_context(cause);
  std::string message;
  auto detail = text.details.begin();
  for (const char c : text.characters) {
    if (c != Text::kDetail || detail == text.details.end()) {
      message += c;
      continue;
    }
    const Expr& e = *detail++;
    message += known(e) ? shown(constant(e->type, sizes.peek(e))).characters : "?";
  }
  throw Error(kind, message, span());
}

void Builder::give_up(const std::string& cause) const {
  throw Error(ErrorKind::Compile, cause, span());
}

void Builder::check(const Expr& failure, ErrorKind kind, const Text& cause) {
  Check check{.loops = loops, .failure = path() & failure, .kind = kind, .span = span()};
  if (is_false(check.failure)) return;
  if (is_true(check.failure) && loops.empty() &&
      std::ranges::all_of(cause.details, [&](const Expr& e) { return sizes.knows(e); })) {
    fail(kind, cause);
  }
  if (program.checks.size() >= kMaxChecks) {
    give_up(fmt::format(
        "the op unrolls to more than {} checked accesses; write a loop over a tensor", kMaxChecks));
  }
  check.message = format_string_of(in_context(cause));
  check.details = cause.details;
  // The same access under one more condition, which may be on what a search has found so far.
  const auto implies = [&](const Check& earlier) {
    return variables_of(earlier.loops) == variables_of(loops) &&
           is_subset(flatten(Op::And, earlier.failure), flatten(Op::And, check.failure));
  };
  const auto recent = program.checks | std::views::reverse | std::views::take(kChecksLookedBack);
  if (!carries.empty() && std::ranges::any_of(recent, implies)) return;
  refuse_carried(expressions_of(check));

  if (loops.empty() && sizes.knows(check.failure) && is_inequality(check.failure))
    facts_.assume(~check.failure);
  if (std::optional<Check> outside = record_unless_stateless(*this, std::move(check)))
    append(*std::move(outside));
}

void Builder::append(Check check) {
  Substitution renaming;
  for (Loop& loop : check.loops) freshen(loop.variable, renaming);
  program.checks.push_back(map_expressions(std::move(check), std::ref(renaming)));
}

void Builder::raise(ErrorKind kind, const Text& cause) {
  if (loops.empty() && is_true(path()) &&
      std::ranges::all_of(cause.details, [&](const Expr& e) { return sizes.knows(e); })) {
    fail(kind, cause);
  }
  check(boolean(true), kind, cause);
  throw Unreachable();
}

std::size_t Builder::add(Compute stage) {
  if (program.stages.size() >= kMaxStages) {
    give_up(fmt::format(
        "the op unrolls to more than {} array statements; write a loop over a tensor", kMaxStages));
  }
  refuse_carried(expressions_of(stage));
  stage.span = span();
  stage = in_steps(std::move(stage));
  Substitution of_axes;
  for (Expr& binder : stage.axes) freshen(binder, of_axes);
  stage.init = of_axes(stage.init);
  Substitution of_loops;
  for (Loop& loop : stage.loops) freshen(loop.variable, of_loops);
  append(Stage(map_updates(std::move(stage), std::ref(of_loops))));
  return program.stages.size() - 1;
}

void Builder::add(Sort stage) {
  stage.span = span();
  append(Stage(std::move(stage)));
}

void Builder::append(Stage stage) {
  if (!scans.empty()) std::ranges::copy(results_of(stage), std::inserter(state, state.end()));
  program.stages.push_back(std::move(stage));
}

void Builder::refuse_carried(const Exprs& expressions) const {
  for (const Accumulator& carry : carries) {
    if (std::ranges::any_of(expressions, [&](const Expr& e) { return uses(e, carry.variable); })) {
      const std::string reason =
          quoted(carry.name) + " is used with the value that earlier iterations left in it";
      try_ordering(carry.loop, reason);
      refuse(reason + ", which only a `for` statement or a `while` allows");
    }
  }
}

void Builder::note_uint32_cast(const Expr& e) {
  for (const Accumulator& carry : carries) {
    if (uses(e, carry.variable)) cast_carries.insert(carry.variable);
  }
}

std::optional<std::set<LoopSite>> Builder::sites_in(const Expr& e) const {
  if (e->reads_memory) return std::nullopt;
  std::set<LoopSite> sites;
  for (const Expr& part : nodes_of(e)) {
    if (part->op != Op::Variable) continue;
    const auto carry = std::ranges::find(carries, part, &Accumulator::variable);
    const auto found = unrollable_.find(carry == carries.end() ? part->id : carry->loop->id);
    if (found == unrollable_.end()) return std::nullopt;
    sites.insert(found->second.begin(), found->second.end());
  }
  return sites;
}

void Builder::introduce(const Loop& loop, const LoopSite& site) {
  const std::optional<std::int64_t> count = as_integer(loop.extent());
  std::optional<std::set<LoopSite>> sites = sites_in(loop.extent());
  if (!sites || count.value_or(0) > kMaxUnrolled) return;
  sites->insert(site);
  unrollable_[loop.variable->id] = *std::move(sites);
}

void Builder::try_ordering(const Expr& variable, const std::string& reason, bool may_leave) const {
  const auto site = sites_.find(variable->id);
  if (site == sites_.end()) return try_unrolling(variable);
  const auto [entry, is_new] = plan.sequential.try_emplace(site->second, Order{reason, span()});
  const bool learns = may_leave && !std::exchange(entry->second.may_leave, true);
  if (is_new || learns) throw Replan();
}

void Builder::try_unrolling(const Expr& e) const {
  const std::size_t before = plan.unrolled.size();
  plan.unrolled.merge(sites_in(e).value_or(std::set<LoopSite>()));
  if (plan.unrolled.size() > before) throw Replan();
}

void Builder::try_unrolling_from(std::size_t depth) const {
  Expr all = 0;
  for (std::size_t k = depth; k < loops.size(); ++k) all = all + loops[k].variable;
  try_unrolling(all);
}

void Builder::try_deciding(const Expr& condition) const {
  try_unrolling(condition);
  // A reduction's variable is new in each attempt, so such a condition would never be recognised.
  if (!sizes.knows(condition) || condition->op == Op::Constant || condition->has_reduce) return;
  if (plan.decided.insert(condition->op == Op::Not ? condition[0] : condition).second) {
    throw Replan();
  }
}

Expr Builder::planned(const Expr& condition) {
  const bool decided = plan.decided.contains(condition->op == Op::Not ? condition[0] : condition);
  return decided ? boolean(sizes.decide(condition)) : condition;
}

Facts::Trust Builder::trust(Data data) {
  return [this, data](const Expr& e, const Loops& nest) {
    const auto [condition, ignores_data] = no_overflow(program, sizes, canonical(e), nest);
    if (ignores_data && data == Data::MayWrap) return false;
    // Most often the questions that every kernel asks will imply it, so it is not asked yet.
    if (sizes.peek(condition).integer == 0) return sizes.decide(condition);
    if (!is_true(condition) && !contains(program.assumptions, condition))
      program.assumptions.push_back(condition);
    return true;
  };
}

Facts Builder::facts_within(const Loops& nest, Data data) {
  Facts inner = facts_.within(nest);
  inner.trust_arithmetic(trust(data));
  // No loop is empty here, which may be all that is known of a scalar or of data that bounds one.
  for (const Loop& loop : nest) {
    const Polynomial end = Polynomial::of(loop.end);
    const bool is_atom = end.terms().size() == 1 && end.terms()[0].atoms == Exprs{loop.end};
    if (is_atom && inner.range_of(loop.begin).low >= 0) inner.assume(le(0, loop.end));
  }
  return inner;
}

bool Builder::non_negative(const Expr& e, const Loops& nest) {
  if (const std::optional<std::int64_t> known = as_integer(e)) return *known >= 0;
  const std::size_t assumed = program.assumptions.size();
  const Facts facts = facts_within(nest);
  if (facts.proves_nonnegative(facts.exact_polynomial(canonical(e)), kMaxProofSteps)) return true;
  // Nothing rests on what a failed proof trusted.
  program.assumptions.resize(assumed);
  return false;
}

Expr Builder::greatest(const Expr& size, const Loops& over, const Expr& guard) {
  if (sizes.knows(size)) return non_negative(size, {}) ? size : maximum(size, 0);
  Compute stage{.result = program.declare("extent", DType::Int64, {}),
                .init = 0,
                .combine = Combine::Max,
                .updates = {{{}, size, guard}}};
  const Exprs users = {in_steps(size), in_steps(guard)};
  const Loops rows = map_bounds(rows_of(over), [&](const Expr& e) { return in_steps(e); });
  stage.loops = loops_behind(rows, users);
  add(stage);
  return program.load(stage.result, {});
}

}  // namespace opwright::elaboration
