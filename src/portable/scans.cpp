#include "portable/scans.h"

#include <utility>
#include <vector>

#include "analysis/access.h"
#include "analysis/chains.h"
#include "ir/scan.h"

namespace opwright::portable {
namespace {

class ScanWriter {
 public:
  ScanWriter(Tensors& outer, const Scan& scan)
      : outer_(outer),
        emission_(outer.emission),
        b_(emission_.builder),
        scan_(scan),
        count_(b_.simplified(scan.count)) {}

  void run() {
    Values states;
    for (const Carry& carry : scan_.carries) {
      const Value initial =
          b_.fitted(emission_.tensors.at(carry.initial), program().tensors[carry.last].shape);
      emission_.tensors[carry.previous] = emission_.tensors[carry.last] = initial;
      if (contains(initial.shape, 0)) continue;
      carried_.push_back(carry);
      states.push_back(initial);
    }
    if (states.empty() || as_integer(count_).value_or(1) <= 0) return;

    const TensorId limit = scan_.limit;
    const bool is_lowered = carry_of(scan_, limit) != nullptr;
    const bool is_counted = limit < 0 && is_size(count_, emission_.sizes);
    const Value trips = is_counted ? b_.constant(count_) : trips_by(emission_, limit);
    const auto proceeds = [&](const Value& counter, const Values& now) {
      if (!is_lowered || scan_.reversed) return b_.map(Primitive::Less, {counter, trips});
      Emission inside = emission_;
      bind(inside, now);
      return b_.map(Primitive::Less, {counter, trips_by(inside, limit)});
    };
    const auto body = [&](const Value& counter, const Values& now) {
      if (!scan_.reversed) return step(counter, now);
      const Value first = b_.map(Primitive::Subtract, {trips, b_.constant(1)});
      return step(b_.map(Primitive::Subtract, {first, counter}), now);
    };
    const Values last = b_.loop(b_.constant(0), states, proceeds, body,
                                is_counted ? Properties{{"count", count_}} : Properties{});
    for (std::size_t i = 0; i < last.size(); ++i) emission_.tensors[carried_[i].last] = last[i];
  }

 private:
  const Program& program() const { return outer_.source.program; }

  void bind(Emission& emission, const Values& states) const {
    for (std::size_t i = 0; i < carried_.size(); ++i)
      emission.tensors[carried_[i].previous] = states[i];
  }

  /// The steps that any row still needs.
  Value trips_by(Emission& emission, TensorId limit) const {
    Loops rows;
    Expr own = kEndless;
    if (limit >= 0) {
      const Compute each{.result = limit,
                         .axes = axis_variables(program().tensors[limit].shape.size())};
      rows = axis_loops(program(), each);
      own = program().load(limit, each.axes);
    }
    if (contains(extents_of(rows), 0)) return b_.constant(0);
    Nest nest(emission, rows);
    const Field trips = nest.evaluate(select(outer_.is_futile(rows, {own}), 0, own));
    return b_.join(Reduction::Min, nest.reduced(Reduction::Max, trips, trips.variables).value,
                   nest.evaluate(count_).value);
  }

  Values step(const Value& number, const Values& states) const {
    Program body = body_of(program(), scan_);
    for (const TensorId input : body.inputs)
      body.tensors[input].is_derivative = outer_.is_derivative(body.load(input, {}));
    Rectangular source = ready_to_write(std::move(body), emission_.sizes, b_.target());
    Emission inside{source.program,   b_, emission_.tensors, emission_.symbols, emission_.sizes,
                    emission_.numbers};
    inside.has_checks = emission_.has_checks;
    inside.chained = chained_tensors(scan_);
    inside.chained.insert(emission_.chained.begin(), emission_.chained.end());
    inside.symbols[scan_.step] = number;
    bind(inside, states);

    // In their order, which has the readers of a version before what updates it.
    Tensors tensors{inside, source, outer_.samples, outer_.failures};
    for (const Stage& stage : source.program.stages) tensors.written(results_of(stage).front());
    Values next;
    for (const Carry& carry : carried_)
      next.push_back(b_.fitted(tensors.written(carry.next), states[next.size()].shape));
    return next;
  }

  Tensors& outer_;
  Emission& emission_;
  Builder& b_;
  const Scan& scan_;
  Expr count_;
  /// Those that have elements.
  std::vector<Carry> carried_;
};

}  // namespace

void write_scan(Tensors& outer, const Scan& scan) {
  ScanWriter(outer, scan).run();
}

}  // namespace opwright::portable
