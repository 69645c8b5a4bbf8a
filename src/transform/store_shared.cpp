#include "transform/store_shared.h"

#include <algorithm>
#include <map>
#include <set>

#include "analysis/access.h"
#include "analysis/fallback.h"
#include "analysis/growth.h"
#include "analysis/variables.h"
#include "ir/operation.h"
#include "transform/materialise.h"

namespace opwright {
namespace {

constexpr int kLeastSharedCost = 16;
/// The cost of the repetitions that pays for a pass over memory, and for one over the cache.
constexpr int kRepeatedForMemory = 192;
constexpr int kRepeatedForCache = 16;

/// Names the values within one stage's loops, so that those of different stages can be compared.
class ValueKeys {
 public:
  ValueKeys(Loops loops, Exprs& standard) : loops_(std::move(loops)), standard_(standard) {}

  const Loops& loops() const { return loops_; }

  /// Nothing, unless it is arithmetic on floats in two or more static loops.
  std::optional<Fingerprint> operator()(const Expr& e) {
    if (!is_float(e->type) || e->op < Op::Select || !e->reads_memory || e->has_reduce)
      return std::nullopt;
    const Loops own = loops_used(loops_, e);
    if (own.size() < 2 || !are_static(own, loops_)) return std::nullopt;
    while (standard_.size() < own.size()) standard_.push_back(variable("standard"));
    const Exprs variables = variables_of(own);
    Substitution& rename = renamings_
                               .try_emplace(positions_of(variables, variables_of(loops_)),
                                            variables, std::span(standard_).first(own.size()))
                               .first->second;
    Fingerprint key = rename(e)->fingerprint;
    for (const Loop& loop : own) key.absorb(lt(loop.begin + standard_[0], loop.end)->fingerprint);
    return key;
  }

 private:
  Loops loops_;
  Exprs& standard_;
  std::map<std::vector<std::int64_t>, Substitution> renamings_;
};

class Sharing {
 public:
  Sharing(Program& program, int least_repeated, bool must_outgrow)
      : program_(program), least_repeated_(least_repeated), must_outgrow_(must_outgrow) {}

  bool run() {
    for (const Compute& stage : computes_of(program_)) count(stage);
    rewrite_each<Compute>(program_, [&](Compute& stage) {
      if (match_fallback(stage)) return;
      ValueKeys keys = keys_of(stage);
      ExprMap<Expr> done;
      const auto rewrite = [&](const Expr& e) { return share(e, keys, done, stage.span); };
      stage = stage.is_pointwise() ? map_expressions(stage, rewrite) : map_updates(stage, rewrite);
    });
    return std::ranges::any_of(values_, [](const auto& entry) { return entry.second.tensor >= 0; });
  }

 private:
  struct Value {
    int stages = 0;
    /// The values that have it as an operand.
    std::set<Fingerprint> users;
    TensorId tensor = -1;
  };

  ValueKeys keys_of(const Compute& stage) {
    return {stage.is_pointwise() ? axis_loops(program_, stage) : stage.loops, standard_};
  }

  void count(const Compute& stage) {
    if (match_fallback(stage)) return;
    ValueKeys keys = keys_of(stage);
    const Exprs roots = stage.is_pointwise() ? Exprs{stage.init} : update_expressions(stage);
    for (const Expr& e :
         nodes_of(roots, [](const Expr& e) { return e->reads_memory && e->op != Op::Reduce; })) {
      const std::optional<Fingerprint> key = keys(e);
      if (!key) continue;
      ++values_[*key].stages;
      for (const Expr& operand : e->args) {
        if (const std::optional<Fingerprint> inner = keys(operand))
          values_[*inner].users.insert(*key);
      }
    }
  }

  bool is_worth_storing(const Value& value, const Expr& rest, const Loops& own) const {
    const auto is_as_shared = [&](const Fingerprint& user) {
      return values_.at(user).stages == value.stages;
    };
    if (value.stages < 2 || std::ranges::any_of(value.users, is_as_shared)) return false;
    int cost = 0;
    for (const Expr& e : nodes_of(rest, reads_memory))
      cost += e->op >= Op::Select ? operation_of(e->op).cost : 1;
    return cost >= kLeastSharedCost && cost * (value.stages - 1) > least_repeated_ &&
           (!must_outgrow_ || outgrows(program_, extents_of(own)));
  }

  /// From the leaves up, so that what is stored no longer counts in the cost of its users.
  Expr share(const Expr& e, ValueKeys& keys, ExprMap<Expr>& done, const Span& span) {
    if (!e->reads_memory || e->op == Op::Reduce) return e;
    if (const auto found = done.find(e); found != done.end()) return found->second;
    const Expr rest = map_args(e, [&](const Expr& each) { return share(each, keys, done, span); });
    const std::optional<Fingerprint> key = keys(e);
    if (!key) return done[e] = rest;
    Value& value = values_.at(*key);
    const Loops own = loops_used(keys.loops(), e);
    if (value.tensor < 0 && is_worth_storing(value, rest, own))
      value.tensor = materialise(program_, "shared", own, rest, span)->tensor;
    if (value.tensor < 0) return done[e] = rest;
    Exprs index;
    for (const Loop& loop : own) index.push_back(canonical(loop.variable - loop.begin));
    return done[e] = program_.load(value.tensor, std::move(index));
  }

  Program& program_;
  int least_repeated_;
  bool must_outgrow_;
  Exprs standard_;
  std::map<Fingerprint, Value> values_;
};

}  // namespace

Program store_shared(Program program) {
  const bool has_changed = Sharing(program, kRepeatedForMemory, false).run();
  return has_changed ? prune(std::move(program)) : program;
}

Program store_shared_in_chunks(Program program) {
  const auto is_large = [&](const Compute& stage) {
    return outgrows(program, program.tensors[stage.result].shape);
  };
  const bool has_changed = std::ranges::any_of(computes_of(program), is_large) &&
                           Sharing(program, kRepeatedForCache, true).run();
  return has_changed ? prune(std::move(program)) : program;
}

}  // namespace opwright
