#include "transform/merge_updates.h"

#include <algorithm>

#include "analysis/access.h"
#include "analysis/chains.h"
#include "analysis/product.h"
#include "ir/scan.h"
#include "ir/traverse.h"

namespace opwright {
namespace {

void add_update(Compute& stage, const Update& added) {
  const auto same = std::ranges::find_if(stage.updates, [&](const Update& update) {
    return update.index == added.index && update.guard == added.guard;
  });
  if (same == stage.updates.end()) {
    stage.updates.push_back(added);
  } else {
    same->value = same->value + added.value;
  }
}

/// Gives `later` the start and the updates of `earlier`, if they have the same loops.
void absorb(const Program& body, Compute& later, Compute earlier) {
  const auto is_plain_sum = [&](const Compute& stage) {
    return stage.combine == Combine::Add && is_float(stage.init->type) && start_of(stage) >= 0 &&
           !match_product(body, stage);
  };
  if (!is_plain_sum(earlier) || !is_plain_sum(later) ||
      earlier.loops.size() != later.loops.size() || count_readers(body, earlier.result) > 1 ||
      contains(tensors_read(update_expressions(later)), earlier.result))
    return;
  Substitution rename(variables_of(earlier.loops), variables_of(later.loops));
  earlier = map_updates(std::move(earlier), std::ref(rename));
  const auto is_alike = [](const Loop& a, const Loop& b) {
    return a.begin == b.begin && a.end == b.end;
  };
  if (!std::ranges::equal(earlier.loops, later.loops, is_alike)) return;
  earlier.loops = later.loops;
  Compute merged = later;
  for (const Update& update : earlier.updates) add_update(merged, update);
  // What is parallel in each must stay so.
  const Facts facts = Facts(body).within(later.loops);
  const auto parallel = [&](const Compute& stage) { return determined_variables(facts, stage); };
  if (parallel(merged) != parallel(later) || parallel(merged) != parallel(earlier)) return;
  merged.init = body.load(start_of(earlier), merged.axes);
  later = std::move(merged);
}

void merge_sums(Program& program, Scan& scan) {
  const std::set<TensorId> chained = chained_tensors(scan);
  Program body = body_of(program, scan);
  for (Compute& stage : computes_of(body)) {
    const Compute* earlier =
        chained.contains(stage.result) ? body.compute_of(start_of(stage)) : nullptr;
    if (earlier != nullptr) absorb(body, stage, *earlier);
  }
  set_body(program, scan, prune(std::move(body)));
}

void assign_only_terms(const Program& program, Scan& scan) {
  for (const Carry& carry : scan.carries) {
    const std::vector<const Compute*> writers = writers_of(program, scan, carry);
    const Compute* start = program.compute_of(carry.initial);
    if (writers.size() != 1 || start == nullptr || !start->is_pointwise() ||
        start->init->op != Op::Constant)
      continue;
    for (Stage& stage : scan.body) {
      auto* sum = std::get_if<Compute>(&stage);
      if (sum != writers[0] || sum->combine != Combine::Add || !is_float(start->init->type) ||
          sum->updates.size() != 1 || !is_streamed(program, scan, *sum) ||
          !is_collision_free(program, *sum))
        continue;
      sum->combine = Combine::Assign;
      sum->updates[0].value = start->init + sum->updates[0].value;
    }
  }
}

}  // namespace

Program merge_updates(Program program) {
  if (!has_scans(program)) return program;
  rewrite_each<Scan>(program, [&](Scan& scan) {
    merge_sums(program, scan);
    assign_only_terms(program, scan);
  });
  return prune(std::move(program));
}

}  // namespace opwright
