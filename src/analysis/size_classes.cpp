#include "analysis/size_classes.h"

#include <algorithm>
#include <array>
#include <set>

#include "ir/evaluate.h"
#include "ir/traverse.h"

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

/// The lengths in a list of tensors vary apart, and would make ever new combinations of classes.
constexpr std::ptrdiff_t kMostClassedSizes = 12;

bool is_long_sum(const Expr& size) {
  return std::ranges::count(flatten(Op::Add, size), Op::Variable,
                            [](const Expr& term) { return term->op; }) > 2;
}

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
  ExprSet sizes;
  for (const Tensor& tensor : program.tensors)
    sizes.insert(tensor.shape.begin(), tensor.shape.end());
  std::set<VariableId> used;
  std::set<VariableId> concatenated;
  for (const Expr& size : sizes) {
    used.insert(size->variables.begin(), size->variables.end());
    if (is_long_sum(size)) concatenated.insert(size->variables.begin(), size->variables.end());
  }
  for (const auto& [symbol, is_size] : program.symbols)
    is_size_.push_back(!is_float(symbol->type) && used.contains(symbol->id) &&
                       !concatenated.contains(symbol->id));
  if (std::ranges::count(is_size_, true) > kMostClassedSizes) is_size_.clear();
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
