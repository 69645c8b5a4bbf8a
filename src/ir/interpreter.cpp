#include "ir/interpreter.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdlib>
#include <deque>
#include <set>

#include "ir/evaluate.h"
#include "ir/operation.h"

namespace opwright {
namespace {

std::byte* address_of(const Array& array, std::span<const std::int64_t> index) {
  auto* address = static_cast<std::byte*>(array.data);
  for (std::size_t axis = 0; axis < index.size(); ++axis) {
    if (index[axis] < 0 || index[axis] >= array.shape[axis]) return nullptr;
    address += index[axis] * array.strides[axis];
  }
  return address;
}

Array allocate(DType dtype, std::vector<std::int64_t> shape) {
  void* memory = std::calloc(dense_bytes(dtype, shape) + 1, 1);
  if (memory == nullptr) throw Error(ErrorKind::Memory, "out of memory");
  return dense_array(std::shared_ptr<void>(memory, std::free), dtype, std::move(shape));
}

/// Of an integer array with any strides, from `axis` on.
std::int64_t greatest_of(const Array& array, std::size_t axis = 0, std::int64_t offset = 0) {
  if (axis == array.shape.size())
    return read_element(static_cast<const std::byte*>(array.data) + offset, array.dtype).integer;
  std::int64_t greatest = 0;
  for (std::int64_t i = 0; i < array.shape[axis]; ++i)
    greatest = std::max(greatest, greatest_of(array, axis + 1, offset + (i * array.strides[axis])));
  return greatest;
}

/// Whether `a` sorts before `b`, with NaN largest.
bool precedes(Scalar a, Scalar b) {
  return a.integer < b.integer || a.real < b.real || (std::isnan(b.real) && !std::isnan(a.real));
}

/// Joins a term to a running reduction. Float sums run in float64, so that they serve as an oracle.
Scalar join(Reduction reduction, DType type, Scalar so_far, Scalar term) {
  const Operation& operation = operation_of(joining_op(reduction));
  if (is_float(type)) return {.real = operation.on_reals(so_far.real, term.real)};
  return {.integer = operation.on_integers(so_far.integer, term.integer)};
}

/// An expression that remembers its value until one of its variables changes.
struct Cell {
  Expr node;
  std::vector<Cell*> operands;
  /// The innermost variable that it depends on.
  Cell* innermost = nullptr;
  int nesting = 0;
  std::int64_t version = -1;
  Scalar value;
};

class Interpreter {
 public:
  explicit Interpreter(const ExprMap<Scalar>& known) : known_(known) {
    for (const auto& [e, value] : known) {
      if (e->op == Op::Variable) declare(e)->value = value;
    }
  }

  std::vector<Array> tensors;
  RunExtern run_extern;
  std::int64_t arithmetic = 0;

  Scalar value_of(const Expr& e) { return get(cell_of(e)); }

  void run(const Check& check) {
    const ExprMap<Cell*> outer = scope_;
    const std::vector<BoundLoop> loops = bind(check.loops);
    Cell* failure = cell_of(check.failure);
    iterate(loops, [&] {
      if (get(failure).integer == 0) return;
      throw error_of(check, mapped(check.details, [&](const Expr& e) { return value_of(e); }));
    });
    scope_ = outer;
  }

  void run(const Program& program, const Sort& stage) {
    const std::vector<std::int64_t> shape = shape_of(program.tensors[stage.result]);
    sort(stage, tensors[stage.result] = allocate(DType::Int64, shape));
  }

  void run(const Program& program, const Extern& call) {
    if (!run_extern) {
      expect(!call.fallbacks.empty(), "an extern call has nothing to run it");
      for (const Compute& copy : fallback_copies(program, call)) run(program, copy);
      return;
    }
    std::vector<Array> operands;
    for (const TensorId operand : call.operands) operands.push_back(tensors[operand]);
    std::vector<Array> results = run_extern(call, std::move(operands));
    for (std::size_t i = 0; i < results.size(); ++i)
      tensors[call.results[i]] = std::move(results[i]);
  }

  void run(const Program& program, const Scan& scan) {
    const std::int64_t count = value_of(scan.count).integer;
    for (const Carry& carry : scan.carries) tensors[carry.previous] = tensors[carry.initial];
    for (std::int64_t i = 0; i < count; ++i) {
      const std::int64_t step = scan.reversed ? count - 1 - i : i;
      if (scan.limit >= 0 && step >= greatest_of(tensors[scan.limit])) {
        if (scan.reversed) continue;
        break;
      }
      // Cells remember their loads, and the tensors are new in each step.
      ExprMap<Scalar> known = known_;
      known[scan.step] = {.integer = step};
      Interpreter inner(known);
      inner.tensors = std::move(tensors);
      inner.run_extern = run_extern;
      for (const Stage& stage : scan.body)
        std::visit([&](const auto& kind) { inner.run(program, kind); }, stage);
      tensors = std::move(inner.tensors);
      arithmetic += inner.arithmetic;
      for (const Carry& carry : scan.carries) tensors[carry.previous] = tensors[carry.next];
    }
    for (const Carry& carry : scan.carries) {
      const Exprs axes = axis_variables(program.tensors[carry.last].shape.size());
      run(program, Compute{carry.last, axes, program.load(carry.previous, axes)});
    }
  }

  void run(const Program& program, const Compute& stage) {
    const Tensor& tensor = program.tensors[stage.result];
    const std::vector<std::int64_t> shape = shape_of(tensor);
    Loops axes;
    for (const Expr& axis : stage.axes) axes.push_back({axis, 0, shape[axes.size()]});
    const Array wide = allocate(is_float(tensor.dtype) ? DType::Float64 : tensor.dtype, shape);
    update(wide, Combine::Assign, axes, {{stage.axes, stage.init}});
    if (!stage.is_pointwise()) update(wide, stage.combine, stage.loops, stage.updates);

    const Array& result = tensors[stage.result] = allocate(tensor.dtype, shape);
    for (std::int64_t i = 0; i < dense_bytes(DType::Int8, shape); ++i) {
      write_element(element(result, i), result.dtype, read_element(element(wide, i), wide.dtype));
    }
  }

 private:
  struct BoundLoop {
    Cell* variable;
    Cell* begin;
    Cell* end;
  };

  std::vector<std::int64_t> shape_of(const Tensor& tensor) {
    return mapped(tensor.shape, [&](const Expr& size) {
      return std::max<std::int64_t>(value_of(size).integer, 0);
    });
  }

  static std::byte* element(const Array& dense, std::int64_t position) {
    return static_cast<std::byte*>(dense.data) + (position * bytes_of(dense.dtype));
  }

  BoundLoop bind(const Loop& loop) {
    Cell* begin = cell_of(loop.begin);
    Cell* end = cell_of(loop.end);
    return {declare(loop.variable), begin, end};
  }

  Cell* declare(const Expr& variable) {
    std::erase_if(scope_, [&](const auto& entry) { return uses(entry.first, variable); });
    variables_[variable->id] = variable;
    return scope_[variable] =
               &cells_.emplace_back(Cell{.node = variable, .nesting = ++nesting_, .version = 0});
  }

  std::vector<BoundLoop> bind(const Loops& loops) {
    return mapped(loops, [&](const Loop& loop) { return bind(loop); });
  }

  Cell* cell_of(const Expr& e) {
    if (const auto found = scope_.find(e); found != scope_.end()) return found->second;
    expect(e->op != Op::Variable, "a variable is not bound");
    Cell cell{.node = e, .value = e->value};
    if (e->op == Op::Reduce) {
      const ExprMap<Cell*> outer = scope_;
      const BoundLoop loop = bind(Loop{e[0], e[1], e[2]});
      cell.operands = {loop.variable, loop.begin, loop.end, cell_of(e[3]), cell_of(e[4])};
      scope_ = outer;
    } else {
      for (const Expr& operand : e->args) cell.operands.push_back(cell_of(operand));
    }
    for (const VariableId id : e->variables) {
      Cell* bound = scope_.at(variables_.at(id));
      if (cell.innermost == nullptr || bound->nesting > cell.innermost->nesting)
        cell.innermost = bound;
    }
    return scope_[e] = &cells_.emplace_back(std::move(cell));
  }

  template <typename Body>
  void iterate(std::span<const BoundLoop> loops, const Body& body) {
    if (loops.empty()) return body();
    const std::int64_t end = get(loops[0].end).integer;
    for (std::int64_t i = get(loops[0].begin).integer; i < end; ++i) {
      loops[0].variable->value.integer = i;
      ++loops[0].variable->version;
      iterate(loops.subspan(1), body);
    }
  }

  std::byte* locate(const Array& array, std::span<Cell* const> cells) {
    std::array<std::int64_t, 128> index;
    for (std::size_t axis = 0; axis < cells.size(); ++axis)
      index.at(axis) = get(cells[axis]).integer;
    return address_of(array, std::span(index).first(cells.size()));
  }

  Scalar get(Cell* cell) {
    const Node& node = *cell->node;
    if (node.op == Op::Constant || node.op == Op::Variable) return cell->value;
    const std::int64_t version = cell->innermost == nullptr ? 0 : cell->innermost->version;
    if (cell->version != version) {
      cell->value = compute(node, cell->operands);
      cell->version = version;
    }
    return cell->value;
  }

  Scalar compute(const Node& node, std::span<Cell* const> operands) {
    if (node.op == Op::Reduce) return fold(node, operands);
    if (node.op == Op::Load) {
      const Array& array = tensors[node.tensor];
      const std::byte* address = locate(array, operands);
      return address == nullptr ? Scalar{} : read_element(address, array.dtype);
    }
    if (node.op == Op::Select) return get(operands[get(operands[0]).integer != 0 ? 1 : 2]);
    std::array<Scalar, 2> values;
    for (std::size_t i = 0; i < operands.size(); ++i) values.at(i) = get(operands[i]);
    if (is_float(node.type) && node.op > Op::StopGradient) ++arithmetic;
    return apply_operation(node, std::span(values).first(operands.size()));
  }

  Scalar fold(const Node& node, std::span<Cell* const> operands) {
    const DType type = operands[4]->node->type;
    const BoundLoop loop{operands[0], operands[1], operands[2]};
    Scalar result = identity_of(node.reduction, type)->value;
    std::optional<std::int64_t> winner;
    iterate(std::span(&loop, 1), [&] {
      if (get(operands[3]).integer == 0) return;
      const Scalar term = get(operands[4]);
      if (is_float(type)) ++arithmetic;
      if (node.reduction < Reduction::ArgMax) {
        result = join(node.reduction, type, result, term);
        return;
      }
      const bool better = node.reduction == Reduction::ArgMax
                              ? precedes(result, term)
                              : precedes(term, result) || std::isnan(term.real);
      if (!winner || (better && !std::isnan(result.real))) {
        result = term;
        winner = loop.variable->value.integer;
      }
    });
    if (node.reduction < Reduction::ArgMax) return constant(type, result)->value;
    return {.integer = winner.value_or(get(loop.begin).integer - 1)};
  }

  void update(const Array& result, Combine combine, const Loops& loops,
              const std::vector<Update>& updates) {
    const ExprMap<Cell*> outer = scope_;
    const std::vector<BoundLoop> bound = bind(loops);
    // For each update: its guard, its value, and then its index.
    std::vector<std::vector<Cell*>> parts;
    for (const Update& update : updates) {
      parts.push_back({cell_of(update.guard), cell_of(update.value)});
      for (const Expr& index : update.index) parts.back().push_back(cell_of(index));
    }
    iterate(bound, [&] {
      for (const std::vector<Cell*>& part : parts) {
        if (get(part[0]).integer == 0) continue;
        std::byte* address = locate(result, std::span(part).subspan(2));
        if (address == nullptr) continue;
        Scalar value = get(part[1]);
        if (combine != Combine::Assign) {
          value =
              join(reduction_of(combine), result.dtype, read_element(address, result.dtype), value);
          if (is_float(result.dtype)) ++arithmetic;
        }
        write_element(address, result.dtype, value);
      }
    });
    scope_ = outer;
  }

  void sort(const Sort& stage, const Array& result) const {
    const Array& keys = tensors[stage.keys];
    const std::int64_t length = keys.shape.back();
    const std::int64_t count = result.shape.back();
    if (length == 0) return;
    for (std::int64_t row = 0; row * count < dense_bytes(DType::Int8, result.shape); ++row) {
      const auto* first = static_cast<const std::byte*>(keys.data);
      for (std::int64_t axis = std::ssize(keys.shape) - 1, rest = row; axis-- > 0;) {
        first += rest % keys.shape[axis] * keys.strides[axis];
        rest /= keys.shape[axis];
      }
      const auto key = [&](std::int64_t k) {
        return read_element(first + (k * keys.strides.back()), keys.dtype);
      };
      std::vector positions = iota<std::int64_t>(length);
      std::ranges::stable_sort(positions, [&](std::int64_t a, std::int64_t b) {
        return stage.descending ? precedes(key(b), key(a)) : precedes(key(a), key(b));
      });
      for (std::int64_t k = 0; k < std::min(count, length); ++k) {
        write_element(element(result, (row * count) + k), result.dtype, {.integer = positions[k]});
      }
    }
  }

  ExprMap<Scalar> known_;
  std::deque<Cell> cells_;
  ExprMap<Cell*> scope_;
  std::unordered_map<VariableId, Expr> variables_;
  int nesting_ = 0;
};

}  // namespace

Scalar interpret(const Expr& e, const ExprMap<Scalar>& known) {
  return Interpreter(known).value_of(e);
}

Interpretation interpret(const Program& program, std::span<const Scalar> symbols,
                         std::span<const Array> inputs, const RunExtern& run_extern) {
  Interpreter interpreter(bind_symbols(program.symbols, symbols));
  interpreter.run_extern = run_extern;
  for (const Tensor& tensor : program.tensors) {
    interpreter.tensors.push_back(tensor.contents ? *tensor.contents : Array{});
  }
  for (std::size_t i = 0; i < inputs.size(); ++i)
    interpreter.tensors[program.inputs[i]] = inputs[i];

  // A stage runs when it is first needed, and so after the checks that its loops rely on.
  std::set<const Stage*> done;
  const auto need = [&](const auto& self, const std::vector<TensorId>& tensors) -> void {
    for (const TensorId tensor : tensors) {
      const Stage* stage = program.stage_of(tensor);
      if (stage == nullptr || !done.insert(stage).second) continue;
      self(self, tensors_read(program, *stage));
      std::visit([&](const auto& kind) { interpreter.run(program, kind); }, *stage);
    }
  };
  for (const bool reads_tensors : {false, true}) {
    for (const Check& check : program.checks) {
      const std::vector<TensorId> tensors = tensors_read(expressions_of(check));
      if (tensors.empty() == reads_tensors) continue;
      need(need, tensors);
      interpreter.run(check);
    }
  }
  need(need, program.results);

  Interpretation interpretation{.arithmetic = interpreter.arithmetic};
  for (const TensorId result : program.results) {
    interpretation.results.push_back(interpreter.tensors[result]);
  }
  return interpretation;
}

}  // namespace opwright
