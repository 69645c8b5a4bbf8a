#include "analysis/chains.h"

#include <algorithm>
#include <map>

#include "analysis/access.h"
#include "ir/scan.h"

namespace opwright {
namespace {

/// What `tensor` starts as, or -1. The start of an inner scan's carry counts only if it has a
/// chain, unless `through_any_scan`.
TensorId version_before(const Scan& scan, TensorId tensor, bool through_any_scan = false) {
  const Stage* stage = stage_in(scan.body, tensor);
  if (const auto* compute = std::get_if<Compute>(stage)) return start_of(*compute);
  const auto* inner = std::get_if<Scan>(stage);
  if (inner == nullptr) return -1;
  const Carry& carry = *std::ranges::find(inner->carries, tensor, &Carry::last);
  return through_any_scan || !chain_of(*inner, carry).empty() ? carry.initial : -1;
}

bool reads(const Program& program, const Stage& stage, TensorId tensor) {
  return contains(tensors_read(program, stage), tensor);
}

/// Whether no iteration of `stage` but its own writes the element that `load` reads.
bool reads_apart(const Facts& facts, const Compute& stage, const Expr& load) {
  Exprs bound = variables_of(stage.loops);
  for (const Expr& e : reductions_in(update_expressions(stage))) bound.push_back(e[0]);
  const auto misses = [&](const Update& update) {
    for (std::size_t axis = 0; axis < update.index.size(); ++axis) {
      const Expr apart = ne(load[axis], update.index[axis]);
      if (!uses_any(apart, bound) && facts.proves(apart)) return true;
    }
    return false;
  };
  if (std::ranges::all_of(stage.updates, misses)) return true;
  Exprs shared = stage.updates[0].index;
  for (std::size_t axis = 0; axis < shared.size(); ++axis) {
    if (shared[axis] != load[axis]) shared[axis] = 0;
  }
  return stage.updates.size() == 1 &&
         determined_variables(facts.within(stage.loops), stage.loops, {&shared, 1}).size() ==
             stage.loops.size();
}

/// Whether an inner scan reads `tensor` only as the start of one carry.
bool only_starts(const Program& program, Scan inner, TensorId tensor) {
  if (std::ranges::count(inner.carries, tensor, &Carry::initial) != 1) return false;
  std::erase_if(inner.carries, [&](const Carry& carry) { return carry.initial == tensor; });
  return !reads(program, inner, tensor);
}

class InPlace {
 public:
  InPlace(const Program& program, const Scan& scan) : program_(program), scan_(scan) {
    for (const Carry& carry : scan.carries) {
      owners_[carry.previous] = &carry;
      for (TensorId version = carry.next; version >= 0;
           version = version_before(scan, version, true))
        wanted_[version] = &carry;
    }
  }

  Redirects run() && {
    for (auto stage = scan_.body.begin(); stage != scan_.body.end(); ++stage) {
      later_ = {stage + 1, scan_.body.end()};
      if (const auto* compute = std::get_if<Compute>(&*stage)) take_over(*compute);
      const auto* inner = std::get_if<Scan>(&*stage);
      if (inner == nullptr) continue;
      for (const Carry& carry : inner->carries) {
        if (only_starts(program_, *inner, carry.initial)) take(carry.last, carry.initial);
      }
    }
    return std::move(sources_);
  }

 private:
  void take_over(const Compute& stage) {
    TensorId source = start_of(stage);
    const auto carry = std::ranges::find(scan_.carries, stage.result, &Carry::next);
    if (stage.is_pointwise() && carry != scan_.carries.end()) source = carry->previous;
    if (source >= 0 && may_overwrite(program_, scan_, stage, source)) take(stage.result, source);
  }

  void take(TensorId result, TensorId source) {
    const Tensor& from = program_.tensors[source];
    const Tensor& to = program_.tensors[result];
    const auto owner = owners_.find(source);
    // A carry's memory is for the versions that lead to its own `next`.
    const bool is_free = owner != owners_.end()
                             ? wanted_.contains(result) && wanted_.at(result) == owner->second
                             : stage_in(scan_.body, source) != nullptr;
    const auto needs = [&](const Stage& stage) { return reads(program_, stage, source); };
    if (!is_free || from.dtype != to.dtype || from.shape != to.shape ||
        contains(scan_.carries, source, &Carry::next) || std::ranges::any_of(later_, needs) ||
        !taken_.insert(source).second)
      return;
    sources_[result] = source;
    if (owner != owners_.end()) owners_[result] = owner->second;
  }

  const Program& program_;
  const Scan& scan_;
  std::span<const Stage> later_;
  /// The carry in whose `previous` a tensor lies.
  std::map<TensorId, const Carry*> owners_;
  /// The carry whose `next` a tensor leads to.
  std::map<TensorId, const Carry*> wanted_;
  std::set<TensorId> taken_;
  Redirects sources_;
};

}  // namespace

std::vector<TensorId> chain_of(const Scan& scan, const Carry& carry) {
  std::vector<TensorId> chain;
  for (TensorId version = carry.next; version >= 0; version = version_before(scan, version)) {
    chain.insert(chain.begin(), version);
    if (version == carry.previous) return chain;
  }
  return {};
}

std::set<TensorId> chained_tensors(const Scan& scan) {
  std::set<TensorId> tensors;
  for (const Carry& carry : scan.carries) {
    for (const TensorId version : chain_of(scan, carry)) tensors.insert(version);
  }
  return tensors;
}

std::vector<const Compute*> writers_of(const Program& program, const Scan& scan,
                                       const Carry& carry) {
  const std::vector<TensorId> chain = chain_of(scan, carry);
  const auto is_version = [&](TensorId tensor) { return contains(chain, tensor); };
  std::vector<const Compute*> writers;
  for (const Stage& stage : scan.body) {
    const auto* compute = std::get_if<Compute>(&stage);
    const bool writes = compute != nullptr && is_version(compute->result);
    if (std::ranges::any_of(
            writes ? tensors_read(update_expressions(*compute)) : tensors_read(program, stage),
            is_version))
      return {};
    if (writes) writers.push_back(compute);
  }
  return writers;
}

bool is_streamed(const Program& program, const Scan& scan, const Compute& stage) {
  Compute all = stage;
  all.loops.insert(all.loops.begin(), scan.loop());
  for (const Update& update : all.updates) {
    if (std::ranges::any_of(update.index, reads_memory)) return false;
  }
  return contains(determined_variables(Facts(program).within(all.loops), all), scan.step);
}

bool may_overwrite(const Program& program, const Scan& scan, const Compute& stage,
                   TensorId source) {
  const Facts facts = Facts(program).within({scan.loop()});
  const auto is_safe = [&](const Expr& load) {
    if (load->tensor != source) return true;
    return stage.is_pointwise() ? load->args == stage.axes : reads_apart(facts, stage, load);
  };
  return !contains(tensors_read(bounds_of(stage.loops)), source) &&
         std::ranges::all_of(
             loads_in(stage.is_pointwise() ? Exprs{stage.init} : update_expressions(stage)),
             is_safe);
}

Redirects in_place_sources(const Program& program, const Scan& scan) {
  return InPlace(program, scan).run();
}

}  // namespace opwright
