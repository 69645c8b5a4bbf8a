#include "formulas.h"

#include <utility>

namespace opwright::python {
namespace {

namespace nb = nanobind;

[[noreturn]] void refuse() {
  PyErr_SetNone(nb::module_::import_("opwright._errors").attr("NoFormulaError").ptr());
  throw nb::python_error();
}

/// The function of the module `operator` that means the same, if there is one.
const char* python_operator(Op op) {
  switch (op) {
    case Op::Add: return "add";
    case Op::Sub: return "sub";
    case Op::Neg: return "neg";
    case Op::Mul: return "mul";
    case Op::FloorDiv: return "floordiv";
    case Op::Mod: return "mod";
    case Op::Lt: return "lt";
    case Op::Le: return "le";
    case Op::Eq: return "eq";
    case Op::Ne: return "ne";
    case Op::And: return "and_";
    case Op::Or: return "or_";
    default: return nullptr;
  }
}

const char* host_primitive(const Expr& e) {
  switch (e->op) {
    case Op::Min: return "min";
    case Op::Max: return "max";
    case Op::Select: return "select";
    default: return e->op == Op::Not && e->type == DType::Bool ? "not" : nullptr;
  }
}

}  // namespace

Formulas::Formulas(const std::vector<Symbol>& symbols, const nb::list& values, nb::dict primitives)
    : primitives_(std::move(primitives)) {
  for (std::size_t i = 0; i < symbols.size(); ++i) {
    const Expr& symbol = symbols[i].variable;
    const nb::object value = values[i];
    // Converting anything else could fix a symbolic size at its example.
    if (PyLong_Check(value.ptr()) || PyFloat_Check(value.ptr())) {
      numbers_.add(symbol, is_float(symbol->type) ? number(symbol->type, nb::cast<double>(value))
                                                  : Expr(nb::cast<std::int64_t>(value)));
    } else if (!value.is_none()) {
      done_[symbol] = value;
    }
  }
}

nb::object Formulas::operator()(const Expr& e) {
  if (!e) refuse();
  return rebuilt(numbers_(e));
}

nb::object Formulas::rebuilt(const Expr& e) {
  if (const auto found = done_.find(e); found != done_.end()) return found->second;
  return done_[e] = applied(e);
}

nb::object Formulas::applied(const Expr& e) {
  if (e->op == Op::Constant) {
    if (e->type == DType::Bool) return nb::bool_(is_true(e));
    return is_float(e->type) ? nb::cast(e->value.real) : nb::cast(e->value.integer);
  }
  if (e->op == Op::Inside) return rebuilt(le(0, e[0]) & lt(e[0], e[1]));
  if (e->op == Op::Abs && !is_float(e->type)) return rebuilt(maximum(e[0], -e[0]));
  if (e->op == Op::Cast && e[0]->type == DType::Bool && e->type == DType::Int64)
    return primitives_["select"](rebuilt(e[0]), 1, 0);
  const char* name = python_operator(e->op);
  const char* primitive = host_primitive(e);
  if (name == nullptr && primitive == nullptr) refuse();
  nb::list operands;
  for (const Expr& operand : e->args) operands.append(rebuilt(operand));
  if (name != nullptr) return nb::module_::import_("operator").attr(name)(*operands);
  return primitives_[primitive](*operands);
}

}  // namespace opwright::python
