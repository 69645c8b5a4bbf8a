#include "analysis/size_classes.h"

#include <algorithm>
#include <array>

#include "ir/evaluate.h"

namespace opwright {
namespace {

constexpr double kLargestSmallCall = 1 << 15;

struct SizeClass {
  std::int64_t largest;
  std::int64_t typical;
};

/// Less than a vector, a vector or two, within a tile, and many tiles.
constexpr std::array<SizeClass, 4> kSizeClasses = {
    {{4, 3}, {23, 12}, {383, 64}, {INT64_MAX, 1024}}};

/// Copies expressions node by node, as their constructors would keep the operands that are equal.
class Annotation {
 public:
  void add(const Expr& symbol, std::int64_t typical) {
    Node node = *symbol;
    node.value.integer = typical;
    done_[symbol] = Expr(std::make_shared<const Node>(std::move(node)));
  }

  Expr operator()(const Expr& e) {
    if (e->variables.empty()) return e;
    if (const auto found = done_.find(e); found != done_.end()) return found->second;
    Node node = *e;
    for (Expr& operand : node.args) operand = (*this)(operand);
    return done_[e] = Expr(std::make_shared<const Node>(std::move(node)));
  }

 private:
  ExprMap<Expr> done_;
};

}  // namespace

SizeClassifier::SizeClassifier(const Program& program) {
  for (const Symbol& symbol : program.symbols) {
    is_size_.push_back(std::ranges::any_of(program.tensors, [&](const Tensor& tensor) {
      return !is_float(symbol.variable->type) &&
             std::ranges::any_of(tensor.shape,
                                 [&](const Expr& e) { return uses(e, symbol.variable); });
    }));
  }
}

SizeClasses SizeClassifier::operator()(std::span<const Scalar> symbols, double elements) const {
  if (elements <= kLargestSmallCall) return {};
  SizeClasses classes(is_size_.size());
  for (std::size_t i = 0; i < classes.size(); ++i) {
    if (!is_size_[i]) continue;
    classes[i] = std::ranges::lower_bound(kSizeClasses, symbols[i].integer, {}, &SizeClass::largest)
                     ->typical;
  }
  return classes;
}

double elements_in(std::span<const std::int64_t> shape) {
  double count = 1;
  for (const std::int64_t size : shape)
    count *= static_cast<double>(std::max<std::int64_t>(size, 0));
  return count;
}

SizeClasses size_classes_of(const Program& program, std::span<const Scalar> symbols) {
  double elements = 0;
  for (const std::vector<TensorId>* tensors : {&program.inputs, &program.results}) {
    for (const std::vector<std::int64_t>& shape : shapes_of(program, *tensors, symbols))
      elements += elements_in(shape);
  }
  return SizeClassifier(program)(symbols, elements);
}

Program with_size_classes(Program program, const SizeClasses& classes) {
  if (classes.empty()) return program;
  Annotation annotate;
  for (std::size_t i = 0; i < classes.size(); ++i) {
    if (classes[i] > 0) annotate.add(program.symbols[i].variable, classes[i]);
  }
  for (Symbol& symbol : program.symbols) symbol.variable = annotate(symbol.variable);
  return map_expressions(std::move(program), std::ref(annotate));
}

}  // namespace opwright
