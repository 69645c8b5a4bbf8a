#include "portable/recompute.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <set>
#include <utility>
#include <vector>

#include "analysis/access.h"
#include "analysis/chains.h"
#include "analysis/estimate.h"
#include "ir/scan.h"
#include "ir/traverse.h"

namespace opwright::portable {
namespace {

constexpr double kShortestWindow = 16;
constexpr double kLongestWindow = 256;
constexpr double kMostElements = 1 << 22;

/// What has written a history: a scan, from zeros, and each step only its own entry.
using Writers = std::map<TensorId, Scan>;

/// Whether a stage reads a history, and only at `time`.
bool reads_at(const Stage& stage, TensorId history, std::size_t axis, const Expr& time) {
  Exprs loads = loads_in(expressions_of(stage));
  std::erase_if(loads, [&](const Expr& load) { return load->tensor != history; });
  return !loads.empty() && !contains(whole_operands_of(stage), history) &&
         std::ranges::all_of(loads, [&](const Expr& load) { return load[axis] == time; });
}

/// Without overflow.
Expr blocks_in(const Expr& steps, std::int64_t window) {
  return ((maximum(steps, 0) - 1) / window) + 1;
}

/// Makes one reader of histories a scan over blocks.
class Blocking {
 public:
  Blocking(Program& program, Histories& histories, const Writers& read, const Loop& time)
      : program_(program), histories_(histories), read_(read), time_(time) {
    double entry = 1;
    for (const auto& [history, writer] : read) {
      Tensor each = program.tensors[history];
      each.shape[histories.at(history)] = 1;
      entry += estimate(each);
    }
    window_ = static_cast<std::int64_t>(
        std::clamp(kMostElements / entry, kShortestWindow, kLongestWindow));
    blocks_ = {.step = variable("block"), .count = blocks_in(time.end, window_), .span = time.span};
    base_ = blocks_.step * window_;
    std::set<TensorId> done;
    for (const auto& [history, writer] : read) {
      if (done.insert(writer.carries[0].last).second) write_again(writer);
    }
  }

  Scan around(const Scan& reader) && {
    // It may have written histories too, for which it must stay as it is.
    Scan scan = copied(reader);
    const Expr step = variable(scan.step->name);
    Substitution place(Exprs{scan.step}, Exprs{base_ + step});
    for (const TensorId tensor : tensors_defined(scan))
      program_.tensors[tensor].shape = place(program_.tensors[tensor].shape);
    blocks_.reversed = scan.reversed;
    const TensorId limit = carry_of(scan, scan.limit) == nullptr ? scan.limit : -1;
    scan = std::get<Scan>(from_windows(std::move(scan), step));
    scan.step = step;
    scan.count = minimum(time_.end - base_, window_);
    scan.limit = -1;
    if (limit >= 0) {
      Compute outer = copy_of(program_, limit, scan.span);
      Compute inner = copy_of(program_, limit, scan.span);
      outer.init = blocks_in(outer.init, window_);
      inner.init = maximum(inner.init, 0) - base_;
      blocks_.limit = outer.result;
      scan.limit = inner.result;
      program_.stages.emplace_back(std::move(outer));
      blocks_.body.emplace_back(std::move(inner));
    }
    for (std::size_t i = 0; i < scan.carries.size(); ++i) {
      Carry& carry = scan.carries[i];
      const TensorId previous = declare_carry(program_, carry.last).previous;
      blocks_.carries.push_back({carry.initial, previous, carry.last, reader.carries[i].last});
      carry.initial = previous;
    }
    blocks_.body.emplace_back(std::move(scan));
    return std::move(blocks_);
  }

  Scan around(Compute stage) && {
    const Tensor tensor = program_.tensors[stage.result];
    const TensorId initial = program_.define(tensor.name, tensor.dtype, tensor.shape, stage.axes,
                                             stage.init, stage.span);
    const Carry added = declare_carry(program_, initial);
    blocks_.carries = {{initial, added.previous, added.last, stage.result}};
    const Expr step = variable(time_.variable->name);
    stage.result = added.last;
    stage.init = program_.load(added.previous, stage.axes);
    stage = std::get<Compute>(from_windows(std::move(stage), step));
    *std::ranges::find(stage.loops, time_.variable, &Loop::variable) = {
        step, 0, minimum(time_.end - base_, window_), time_.span};
    blocks_.body.emplace_back(std::move(stage));
    return std::move(blocks_);
  }

 private:
  Stage from_windows(Stage stage, const Expr& step) const {
    Rewriter windowed([&](const Expr& e) {
      if (e->op != Op::Load || !windows_.contains(e->tensor)) return e;
      Exprs index = e->args;
      index[histories_.at(e->tensor)] = step;
      return program_.load(windows_.at(e->tensor), index);
    });
    Substitution place(Exprs{time_.variable}, Exprs{base_ + step});
    return map_expressions(std::move(stage), [&](const Expr& e) { return place(windowed(e)); });
  }

  Scan copied(const Scan& scan) {
    Redirects copies;
    Stage stage = duplicate(program_, scan, copies);
    for (const auto& [original, copy] : copies) {
      if (histories_.contains(original) && !read_.contains(original))
        histories_[copy] = histories_.at(original);
    }
    return std::get<Scan>(std::move(stage));
  }

  void write_again(const Scan& writer) {
    Scan scan = copied(writer);
    if (!scan.reversed) scan.count = minimum(scan.count, base_ + window_);
    for (std::size_t i = 0; i < scan.carries.size(); ++i) {
      if (!read_.contains(writer.carries[i].last)) continue;
      shorten(scan, scan.carries[i], histories_.at(writer.carries[i].last));
      windows_[writer.carries[i].last] = scan.carries[i].last;
    }
    blocks_.body.emplace_back(std::move(scan));
  }

  /// The writes outside the window are dropped.
  void shorten(Scan& scan, Carry& carry, std::size_t axis) {
    const std::vector<TensorId> chain = chain_of(scan, carry);
    for (Stage& stage : scan.body) {
      auto* compute = std::get_if<Compute>(&stage);
      if (compute == nullptr || !contains(chain, compute->result)) continue;
      for (Update& update : compute->updates) {
        update.guard = update.guard & lt(scan.step, program_.tensors[carry.last].shape[axis]);
        update.index[axis] = scan.step - base_;
      }
    }
    for (const TensorId version : chain) program_.tensors[version].shape[axis] = window_;
    program_.tensors[carry.last].shape[axis] = window_;
    Compute zeros = copy_of(program_, carry.last, scan.span);
    zeros.init = number(zeros.init->type, 0);
    carry.initial = zeros.result;
    blocks_.body.emplace_back(std::move(zeros));
  }

  Program& program_;
  Histories& histories_;
  const Writers& read_;
  Loop time_;
  std::int64_t window_ = 0;
  Scan blocks_;
  /// The first step of a block.
  Expr base_;
  Redirects windows_;
};

/// The loops of a stage in which it may read histories a block at a time.
Loops times_of(const Program& program, const Stage& stage) {
  if (const auto* scan = std::get_if<Scan>(&stage))
    return scan->count == kEndless ? Loops() : Loops{scan->loop()};
  const auto* compute = std::get_if<Compute>(&stage);
  // Nothing is gained by a copy into another history.
  if (compute == nullptr || !tensors_read(program.tensors[compute->result].shape).empty())
    return {};
  Loops loops = compute->loops;
  std::erase_if(loops, [&](const Loop& loop) {
    const bool keeps_order =
        compute->combine != Combine::Assign || loop.variable == compute->loops[0].variable;
    return loop.begin != 0 || !is_rectangular(loop, compute->loops) || !keeps_order;
  });
  return loops;
}

/// `writers` and `zeros` have what is known of the stages around a body.
Program recomputed(Program program, Histories& histories, Writers writers,
                   std::set<TensorId> zeros) {
  for (const Stage& stage : program.stages) {
    const auto* compute = std::get_if<Compute>(&stage);
    if (compute != nullptr && compute->is_pointwise() && is_constant(compute->init, 0))
      zeros.insert(compute->result);
    const auto* scan = std::get_if<Scan>(&stage);
    if (scan == nullptr) continue;
    for (const Carry& carry : scan->carries) {
      if (histories.contains(carry.last) && zeros.contains(carry.initial) &&
          is_history(program, *scan, carry, histories.at(carry.last)))
        writers[carry.last] = *scan;
    }
  }
  for (const std::size_t i : std::views::iota(std::size_t{0}, program.stages.size())) {
    const Stage stage = program.stages[i];
    for (const Loop& time : times_of(program, stage)) {
      Writers read = writers;
      std::erase_if(read, [&](const auto& each) {
        return !reads_at(stage, each.first, histories.at(each.first), time.variable);
      });
      if (read.empty()) continue;
      Blocking blocking(program, histories, read, time);
      const auto* scan = std::get_if<Scan>(&stage);
      Scan blocks = scan != nullptr ? std::move(blocking).around(*scan)
                                    : std::move(blocking).around(std::get<Compute>(stage));
      program.stages[i] = std::move(blocks);
      break;
    }
  }
  return map_bodies(std::move(program), [&](Program body) {
    return recomputed(prune(std::move(body)), histories, writers, zeros);
  });
}

}  // namespace

bool is_history(const Program& program, const Scan& scan, const Carry& carry, std::size_t axis) {
  const auto is_own = [&](const Update& update) { return update.index[axis] == scan.step; };
  const auto writes_own = [&](const Compute* stage) {
    return std::ranges::all_of(stage->updates, is_own);
  };
  const std::vector<const Compute*> stages = writers_of(program, scan, carry);
  return !stages.empty() && std::ranges::all_of(stages, writes_own);
}

Program recompute_histories(Program program, Histories histories) {
  if (histories.empty()) return program;
  return prune(recomputed(std::move(program), histories, {}, {}));
}

}  // namespace opwright::portable
