#include "analysis/scan_rows.h"

#include <algorithm>
#include <optional>
#include <ranges>
#include <set>
#include <utility>

#include "analysis/access.h"
#include "analysis/estimate.h"
#include "ir/scan.h"

namespace opwright {
namespace {

/// What is the same for all rows is computed by each box of them, so it may not be large.
constexpr double kMostSharedElements = 256;

using Axes = std::map<TensorId, int>;

/// One place in a stage where its result meets what it reads: its `init`, or an update.
struct Site {
  TensorId result;
  Exprs index;
  Loops loops;
  Exprs loads;
};

/// Follows one axis of one carry through a scan.
class RowSearch {
 public:
  RowSearch(const Program& program, const Scan& scan) : program_(program) {
    const std::vector<TensorId> own = tensors_defined(scan);
    tracked_ = {own.begin(), own.end()};
    own_ = tracked_;
    for_each_stage({scan}, [&](const Stage& stage, const Loops& /*steps*/) {
      match(
          stage, [&](const Compute& compute) { add_sites(compute); },
          [&](const Sort&) { is_opaque_ = true; }, [&](const Extern&) { is_opaque_ = true; },
          [&](const Scan& inner) { add_links(inner); });
    });
  }

  std::optional<Axes> from(TensorId tensor, int axis) const {
    if (is_opaque_) return std::nullopt;
    const Expr& extent = program_.tensors[tensor].shape[axis];
    const Axes reached = spread({{tensor, axis}});
    // Carries that have nothing to do with that one are most likely to have the same rows.
    Axes all = reached;
    for (const auto& [carried, other] : links_) {
      const Exprs& shape = program_.tensors[carried].shape;
      const auto same = std::ranges::find(shape, extent);
      if (same != shape.end() && all.try_emplace(carried, same - shape.begin()).second)
        all = spread(std::move(all));
    }
    if (is_valid(all, extent)) return all;
    return is_valid(reached, extent) ? std::optional(reached) : std::nullopt;
  }

 private:
  Axes spread(Axes axes) const {
    for (std::size_t before = 0; std::exchange(before, axes.size()) != axes.size();) {
      for (const auto& [a, b] : links_) {
        if (axes.contains(a)) axes.try_emplace(b, axes[a]);
      }
      for (const Site& site : sites_) infer(site, axes);
    }
    return axes;
  }

  bool is_valid(const Axes& axes, const Expr& extent) const {
    const auto suits = [&](TensorId member) {
      const Tensor& declared = program_.tensors[member];
      return axes.contains(member)
                 ? declared.shape[axes.at(member)] == extent
                 : !own_.contains(member) || estimate(declared) <= kMostSharedElements;
    };
    const auto agrees = [&](const auto& link) {
      return !axes.contains(link.first) || axes.at(link.first) == axes.at(link.second);
    };
    // Each box stops at its own limits, so a carry without rows would differ among the boxes.
    const auto stops_alike = [&](const auto& pair) {
      return !axes.contains(pair.first) || axes.contains(pair.second);
    };
    const auto keeps = [&](const Site& site) { return keeps_to_rows(site, axes, extent); };
    return std::ranges::all_of(tracked_, suits) && std::ranges::all_of(links_, agrees) &&
           std::ranges::all_of(sites_, keeps) && std::ranges::all_of(limited_, stops_alike);
  }

  void add_sites(const Compute& stage) {
    sites_.push_back(
        {stage.result, stage.axes, axis_loops(program_, stage), loads_in({stage.init})});
    const Exprs loads = loads_in(update_expressions(stage));
    for (const Update& update : stage.updates) {
      sites_.push_back({stage.result, update.index, stage.loops, loads});
      // All updates must have one variable along the rows, even if they read nothing.
      sites_.back().loads.push_back(program_.load(stage.result, stage.updates[0].index));
    }
  }

  void add_links(const Scan& scan) {
    if (scan.limit >= 0) tracked_.insert(scan.limit);
    for (const Carry& carry : scan.carries) {
      if (scan.limit >= 0) limited_.emplace_back(scan.limit, carry.previous);
      for (const TensorId other : {carry.initial, carry.next, carry.last}) {
        if (own_.contains(other))
          append(links_, {{carry.previous, other}, {other, carry.previous}});
      }
    }
  }

  void infer(const Site& site, Axes& axes) const {
    const auto place = [&](TensorId tensor, const Exprs& index, const Expr& row) {
      const auto found = std::ranges::find(index, row);
      if (found != index.end() && tracked_.contains(tensor))
        axes.try_emplace(tensor, static_cast<int>(found - index.begin()));
    };
    for (const Expr& load : site.loads) {
      if (axes.contains(load->tensor)) place(site.result, site.index, load[axes[load->tensor]]);
      if (axes.contains(site.result))
        place(load->tensor, load->args, site.index[axes[site.result]]);
    }
  }

  static bool keeps_to_rows(const Site& site, const Axes& axes, const Expr& extent) {
    Expr row;
    if (axes.contains(site.result)) {
      row = site.index[axes.at(site.result)];
      const auto loop = std::ranges::find(site.loops, row, &Loop::variable);
      if (loop == site.loops.end() || loop->begin != 0 || loop->end != extent) return false;
    }
    return std::ranges::all_of(site.loads, [&](const Expr& load) {
      return !axes.contains(load->tensor) || load[axes.at(load->tensor)] == row;
    });
  }

  const Program& program_;
  std::set<TensorId> own_;
  /// Those and the limits.
  std::set<TensorId> tracked_;
  std::vector<Site> sites_;
  /// Tensors that are versions of one carry, both ways round.
  std::vector<std::pair<TensorId, TensorId>> links_;
  /// Each limit, with each carry of its scan.
  std::vector<std::pair<TensorId, TensorId>> limited_;
  bool is_opaque_ = false;
};

void align(Compute& stage, const ScanRows& rows) {
  const auto axes = rows.axes.find(stage.result);
  if (axes == rows.axes.end()) return;
  Substitution in_init;
  Substitution in_loops;
  for (std::size_t k = 0; k < rows.loops.size(); ++k) {
    const int axis = axes->second[k];
    in_init.add(stage.axes[axis], rows.loops[k].variable);
    if (!stage.is_pointwise()) in_loops.add(stage.updates[0].index[axis], rows.loops[k].variable);
  }
  stage.init = in_init(stage.init);
  stage.axes = in_init(stage.axes);
  stage = map_updates(std::move(stage), std::ref(in_loops));
  for (Loop& loop : stage.loops) loop.variable = in_loops(loop.variable);
}

}  // namespace

ScanRows rows_of(const Program& program, const Scan& scan) {
  ScanRows rows{.aligned = scan};
  const auto rank = [&](const Carry& carry) {
    return program.tensors[carry.previous].shape.size();
  };
  const TensorId start = std::ranges::max(scan.carries, {}, rank).previous;
  const Exprs& shape = program.tensors[start].shape;
  const RowSearch search(program, scan);
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    const std::optional<Axes> axes = search.from(start, axis);
    const auto is_taken = [&](const auto& entry) {
      return contains(rows.axes.at(entry.first), entry.second);
    };
    if (!axes || (!rows.loops.empty() &&
                  (!std::ranges::equal(*axes | std::views::keys, rows.axes | std::views::keys) ||
                   std::ranges::any_of(*axes, is_taken))))
      continue;
    rows.loops.push_back({variable("row"), 0, shape[axis], scan.span});
    for (const auto& [tensor, position] : *axes) rows.axes[tensor].push_back(position);
  }
  rewrite_all_computes(rows.aligned.body, [&](Compute& stage) { align(stage, rows); });
  return rows;
}

}  // namespace opwright
