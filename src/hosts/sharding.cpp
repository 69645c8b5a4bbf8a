#include "hosts/sharding.h"

#include <algorithm>
#include <utility>

#include "analysis/simplify.h"
#include "analysis/size_ties.h"
#include "call/variant.h"
#include "hosts/example_call.h"
#include "ir/encoding.h"
#include "ir/evaluate.h"
#include "transform/bodies.h"

namespace opwright {
namespace {

using Types = std::vector<TensorType>;

/// The op with no pass in its derivations: passes ask about sizes, which shards would answer
/// otherwise, and add stages that look across a batch.
Operator unprepared(const BoundOp& op) {
  const std::vector<Derivation>& steps = op.description().derivations;
  return steps.empty() ? op.flat() : derive(unprepared(op.parent()), steps.back(), Passes::None);
}

bool may_split(const BoundOp& op, std::span<const TensorType> operands) {
  const std::vector<Derivation>& steps = op.description().derivations;
  const auto is_known = [](const TensorType& type) { return !contains(type.shape, kUnknownSize); };
  return !op.hooks() && !op.description().is_sparse() && std::ranges::all_of(operands, is_known) &&
         (steps.empty() || steps.back().kind != Derivation::Kind::Stash);
}

/// The operands of a shard with this many samples.
Types shard_of(Types operands, const Split& split, std::int64_t samples) {
  for (std::size_t i = 0; i < operands.size(); ++i) {
    const auto [kind, axis, scale] = split.operands[i];
    if (kind == Placement::Kind::Split) operands[i].shape[axis] = scale * samples;
  }
  return operands;
}

Program substituted(Program program, Substitution& values) {
  program.assumptions.clear();
  return map_expressions(std::move(program), [&](const Expr& e) { return values(e); });
}

/// Equal for programs of fixed sizes that differ only in their variables and in checks that pass.
std::string essence_of(Program program) {
  program.gradient_rules.clear();
  program.symbols.clear();
  for (Check& check : program.checks) check = simplify(program, std::move(check));
  std::erase_if(program.checks, [](const Check& check) { return is_false(check.failure); });
  const auto pass = [](Program part) { return simplify(std::move(part)); };
  Glossary glossary;
  return encode({everywhere(std::move(program), pass), {}}, glossary);
}

/// The path that a call takes through an op's text.
struct Path {
  ExampleCall call;
  Program program;
  Exprs conditions;
};

/// Nothing, if the call fails, or if a scalar that is not known may send it another way.
std::optional<Path> path_of(const BoundOp& op, const Types& operands) {
  Path path{ExampleCall(op, operands)};
  Specialisation sizes(path.call.symbols(), path.call.values());
  try {
    path.program = unprepared(op).state().trace(path.call.header(), sizes).program;
  } catch (const Error&) {
    return std::nullopt;  // The call itself raises what it must.
  }
  path.conditions = sizes.conditions();
  const auto is_known = [&](const Expr& e) { return sizes.knows(e) && path.call.is_known(e); };
  const auto fails = [&](const Check& check) {
    return check.loops.empty() && is_known(check.failure) && sizes.peek(check.failure).integer != 0;
  };
  if (!std::ranges::all_of(path.conditions, is_known) ||
      std::ranges::any_of(path.program.checks, fails))
    return std::nullopt;
  return path;
}

/// A split, with what it takes to tell which shards it holds for.
struct Proof {
  Split split;
  /// The one size that is left in the rest.
  Expr samples;
  Program program;
  Exprs conditions;
  Exprs size_failures;
};

std::optional<Proof> prove(const Path& path, const SizeGroup& group) {
  const ExampleCall& call = path.call;
  const Expr samples = variable("samples");
  Substitution sizes;
  std::vector<Symbol> left = {{samples}};
  for (std::size_t i = 0; i < call.symbols().size(); ++i) {
    const Expr& symbol = call.symbols()[i].variable;
    if (contains(group.sizes, symbol)) {
      // A scalar is the same for every shard.
      if (!call.symbols()[i].is_size) return std::nullopt;
      sizes.add(symbol, samples * (call.values()[i].integer / group.divisor));
    } else if (call.is_known(symbol)) {
      sizes.add(symbol, constant(symbol->type, call.values()[i]));
    } else {
      left.push_back(call.symbols()[i]);
    }
  }
  Program program = substituted(path.program, sizes);
  program.symbols = std::move(left);
  program.assumptions = {le(1, samples), le(samples, group.divisor)};
  std::optional<Placements> placed = prove_placements(program, samples);
  if (!placed) return std::nullopt;
  Split split{group.divisor, {}, std::move(placed->results), placed->checks_shards};
  auto input = placed->inputs.begin();
  for (const Binding& binding : call.header().bindings)
    split.operands.push_back(std::holds_alternative<TensorId>(binding) ? *input++ : Placement{});
  return Proof{std::move(split), samples, std::move(program), sizes(path.conditions),
               std::move(placed->size_failures)};
}

/// The splits of one call.
class Splits {
 public:
  Splits(BoundOp op, Types operands) : op_(std::move(op)), operands_(std::move(operands)) {
    const std::optional<Path> path =
        may_split(op_, operands_) ? path_of(op_, operands_) : std::nullopt;
    if (!path) return;
    for (const SizeGroup& group :
         tied_sizes(path->program, path->conditions, path->call.values())) {
      if (std::optional<Proof> proof = prove(*path, group)) proofs_.push_back(*std::move(proof));
    }
  }

  const std::vector<Proof>& proofs() const { return proofs_; }

  /// The operands of each kind of shard that is not empty, if the proof holds for them all.
  std::optional<std::vector<Types>> deal(const Proof& proof, std::int64_t devices,
                                         Dealing dealing) const {
    const Split& split = proof.split;
    const std::int64_t most = 1 + ((split.samples - 1) / devices);
    if (split.samples % devices != 0 && (dealing == Dealing::Even || !has_chunks(split, devices)))
      return std::nullopt;
    std::vector<Types> shards;
    for (const std::int64_t samples : {most, split.samples % most}) {
      if (samples == 0) continue;
      if (!holds_for(proof, samples)) return std::nullopt;
      shards.push_back(shard_of(operands_, split, samples));
    }
    return shards;
  }

 private:
  /// Whether chunks of every split axis end where samples do, and an empty one need not run.
  static bool has_chunks(const Split& split, std::int64_t devices) {
    const auto chunk = [&](std::int64_t size) { return 1 + ((size - 1) / devices); };
    const bool some_are_empty = chunk(split.samples) * (devices - 1) >= split.samples;
    const auto is_aligned = [&](const Placement& placement) {
      return chunk(placement.scale * split.samples) == placement.scale * chunk(split.samples);
    };
    return std::ranges::all_of(split.operands, is_aligned) &&
           std::ranges::all_of(split.results, is_aligned) &&
           !(some_are_empty &&
             contains(split.results, Placement::Kind::Replicated, &Placement::kind));
  }

  bool holds_for(const Proof& proof, std::int64_t samples) const {
    ExprMap<Scalar> known = {{proof.samples, Scalar{samples}}};
    const auto is_met = [&](const Expr& e) { return evaluate(e, known).integer != 0; };
    if (std::ranges::any_of(proof.size_failures, is_met)) return false;
    if (std::ranges::all_of(proof.conditions, is_met)) return true;
    // Another path may come to the same, as where a shard of one sample no longer broadcasts.
    const std::optional<Path> other = path_of(op_, shard_of(operands_, proof.split, samples));
    if (!other) return false;
    Substitution its_sizes = other->call.known_values();
    Substitution this_many;
    this_many.add(proof.samples, samples);
    return essence_of(substituted(other->program, its_sizes)) ==
           essence_of(substituted(proof.program, this_many));
  }

  BoundOp op_;
  Types operands_;
  std::vector<Proof> proofs_;
};

/// The shards that the axes of a mesh have made so far. There may be several sizes of them.
class Planner {
 public:
  Planner(const BoundOp& op, Types operands, Dealing dealing)
      : op_(op), dealing_(dealing), shards_{std::move(operands)} {}

  std::optional<Split> split_over(const MeshAxis& mesh) {
    op_.check_count(mesh.split_axes.size());
    if (mesh.devices < 1) throw Error(ErrorKind::Value, "an axis of a mesh must have a device");
    if (std::ranges::none_of(mesh.split_axes, &std::optional<int>::has_value)) return std::nullopt;
    std::vector<Splits> options;
    for (const Types& shard : shards_) options.emplace_back(op_, shard);
    for (std::size_t i = 0; i < mesh.split_axes.size(); ++i) {
      for (const Proof& proof : options.front().proofs()) {
        const Placement& wanted = proof.split.operands[i];
        if (wanted.kind != Placement::Kind::Split || wanted.axis != mesh.split_axes[i]) continue;
        if (std::optional<Split> split = adopt(options, proof.split, mesh.devices)) return split;
      }
    }
    return std::nullopt;
  }

 private:
  /// Divides all shards in the way of `split`, or none.
  std::optional<Split> adopt(const std::vector<Splits>& options, Split split,
                             std::int64_t devices) {
    const auto is_alike = [&](const Proof& proof) {
      return proof.split.operands == split.operands && proof.split.results == split.results;
    };
    std::vector<Types> smaller;
    for (const Splits& splits : options) {
      const auto proof = std::ranges::find_if(splits.proofs(), is_alike);
      if (proof == splits.proofs().end()) return std::nullopt;
      const std::optional<std::vector<Types>> dealt = splits.deal(*proof, devices, dealing_);
      if (!dealt) return std::nullopt;
      smaller.insert(smaller.end(), dealt->begin(), dealt->end());
      split.checks_shards |= proof->split.checks_shards;
    }
    shards_ = std::move(smaller);
    return split;
  }

  const BoundOp& op_;
  Dealing dealing_;
  std::vector<Types> shards_;
};

}  // namespace

std::vector<Split> splits_of(const BoundOp& op, std::span<const TensorType> operands) {
  const CompileLock compiling;
  const Splits all(op, {operands.begin(), operands.end()});
  return mapped(all.proofs(), &Proof::split);
}

std::vector<std::optional<Split>> plan_sharding(const BoundOp& op,
                                                std::span<const TensorType> operands,
                                                std::span<const MeshAxis> mesh, Dealing dealing) {
  const CompileLock compiling;
  Planner planner(op, {operands.begin(), operands.end()}, dealing);
  return mapped(mesh, [&](const MeshAxis& axis) { return planner.split_over(axis); });
}

}  // namespace opwright
