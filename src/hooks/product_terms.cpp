#include "hooks/product_terms.h"

#include <algorithm>
#include <optional>
#include <ranges>

#include "analysis/access.h"
#include "analysis/contraction.h"
#include "analysis/variables.h"
#include "ir/sites.h"
#include "ir/traverse.h"

namespace opwright {
namespace {

/// Shared terms count each time they occur, so a short text can have very many.
constexpr std::size_t kMostProducts = 1024;

bool is_boundary(const Program& program, TensorId tensor) {
  return is_rule_boundary(program, tensor) ||
         contains(program.sites->products, tensor, &ProductSite::result);
}

/// What a load of a temporary gives, if each update writes an element at most once.
Expr definition_of(const Program& program, const Expr& load) {
  const Compute* stage = program.compute_of(load->tensor);
  if (stage == nullptr || is_boundary(program, load->tensor)) return {};
  Expr value = stage->init;
  for (const Update& update : stage->updates) {
    std::optional<Substitution> inverse = invert_index(*stage, update.index);
    if (!inverse) return {};
    const Expr written = reaches_axes(*stage, update);
    const Expr after = combined(stage->combine, value, (*inverse)(update.value));
    value = select((*inverse)(written), after, value);
  }
  return select(inside_all(load->args, program.tensors[load->tensor].shape),
                Substitution(stage->axes, load->args)(value), number(load->type, 0));
}

class Search {
 public:
  Search(const Program& program, const Sum& sum)
      : program_(program),
        sum_(sum),
        summed_(sum.summed),
        place_{.conditions = flatten(Op::And, sum.guard)} {
    note_tested(sum.guard);
  }

  std::vector<ProductTerm> products;

  /// Moves the products of `e` to the list, and gives what is left.
  Expr take(const Expr& e) {
    if (e->type == DType::Bool || !varies(e) || barren_.contains(e)) return e;
    const std::size_t count = products.size();
    Expr rest = take_within(e);
    if (products.size() > count) return rest;
    barren_.insert(e);
    return e;
  }

 private:
  Expr take_within(const Expr& e) {
    switch (e->op) {
      case Op::Add:
      case Op::Sub: return take_terms(e);
      case Op::Neg:
      case Op::Cast:
      case Op::StopGradient: return through(e, 0);
      case Op::Narrow: return take(e[0]);
      case Op::Select: return take_branches(e);
      case Op::Reduce: return e->reduction == Reduction::Sum ? take_deeper(e) : e;
      case Op::Mul: return take_factors(e);
      case Op::Div: return take_quotient(e);
      case Op::Load: {
        const Expr definition = definition_of(program_, e);
        return definition ? take(definition) : e;
      }
      default: return e;
    }
  }

  Expr through(const Expr& e, std::size_t operand) {
    place_.wrappers.emplace_back(e, operand);
    Exprs args = e->args;
    args[operand] = take(e[operand]);
    place_.wrappers.pop_back();
    return args[operand] ? with_args(e, args) : Expr();
  }

  Expr take_terms(const Expr& e) {
    const Expr first = take(e[0]);
    if (e->op == Op::Sub)
      place_.wrappers.emplace_back(make(Op::Neg, {variable("term", e->type)}), 0);
    const Expr second = take(e[1]);
    if (e->op == Op::Sub) place_.wrappers.pop_back();
    if (!second) return first;
    if (!first) return e->op == Op::Sub ? -second : second;
    return with_args(e, {first, second});
  }

  Expr take_under(const Expr& condition, const Expr& e) {
    const Exprs outer = place_.conditions;
    for (const Expr& term : flatten(Op::And, condition)) place_.conditions.push_back(term);
    note_tested(condition);
    Expr rest = take(e);
    place_.conditions = outer;
    return rest && is_constant(rest, 0) ? Expr() : rest;
  }

  Expr take_branches(const Expr& e) {
    const Expr then = take_under(e[0], e[1]);
    const Expr otherwise = take_under(~e[0], e[2]);
    if (!then && !otherwise) return {};
    const Expr zero = number(e->type, 0);
    return select(e[0], then ? then : zero, otherwise ? otherwise : zero);
  }

  Expr take_deeper(const Expr& e) {
    const Expr position = variable(e[0]->name);
    Substitution rename(e[0], position);
    place_.deeper.push_back({position, e[1], e[2]});
    summed_.push_back(position);
    const Expr rest = take_under(rename(e[3]), rename(e[4]));
    summed_.pop_back();
    place_.deeper.pop_back();
    return rest ? reduce(Reduction::Sum, position, e[1], e[2], rename(e[3]), rest) : Expr();
  }

  Expr take_factors(const Expr& e) {
    if (!varies(e[0]) || !varies(e[1])) return through(e, varies(e[0]) ? 0 : 1);
    if (elements_read(e[0]) == elements_read(e[1])) return e;
    const std::optional<Contraction> grouped = group(e);
    if (!grouped) return e;
    if (products.size() >= kMostProducts)
      throw Error(ErrorKind::Compile, "a sum holds too many matrix products to replace them");
    ProductTerm& product = products.emplace_back(place_);
    product.left = grouped->left.product();
    product.right = grouped->right.product();
    return {};
  }

  Expr take_quotient(const Expr& e) {
    if (!varies(e[1])) return through(e, 0);
    const std::size_t count = products.size();
    take(e[0]);
    if (products.size() == count) return e;
    products.resize(count);
    return take_factors(e[0] * (number(e->type, 1) / e[1]));
  }

  /// The factors as they are written, unless another grouping has both rows and columns and this
  /// one has not, as for `a[i, k] * b[k, j] * g[k]`.
  std::optional<Contraction> group(const Expr& e) const {
    const Loops loops = joined({sum_.loops, place_.deeper});
    std::vector<Contraction> groupings = {
        Contraction::of({e->type, {{e[0]}}}, {e->type, {{e[1]}}}, loops, summed_)};
    const Term term = Term::of({{}, e}, [](const Expr& part) { return part->op == Op::Mul; });
    for (const Contraction& other :
         contractions_of(term, loops, joined({summed_, sum_.colliding}))) {
      if (other.outer.factors.empty())
        groupings.push_back(Contraction::of(other.left, other.right, loops, summed_));
    }
    std::erase_if(groupings, [&](const Contraction& each) { return !is_product(each); });
    if (groupings.empty()) return std::nullopt;
    return *std::ranges::max_element(groupings, {}, &Contraction::has_rows_and_columns);
  }

  bool is_product(const Contraction& contraction) const {
    const Expr left = contraction.left.product();
    const Expr right = contraction.right.product();
    // Integers that read no tensor are arithmetic on indices.
    if (!is_float(left->type) && !(left->reads_memory && right->reads_memory)) return false;
    return elements_read(left) != elements_read(right) &&
           (!contraction.shared(contraction.inner).empty() ||
            (uses_any(left, sum_.colliding) && uses_any(right, sum_.colliding)));
  }

  bool varies(const Expr& e) const { return uses_any(e, summed_) || uses_any(e, sum_.colliding); }

  std::vector<Fingerprint> elements_read(const Expr& e) const {
    std::vector<Fingerprint> elements;
    for (const Expr& node : nodes_of(e, [&](const Expr& part) { return varies(part); })) {
      if (node->op == Op::Load) elements.push_back(node->fingerprint);
      if (node->op != Op::Select) continue;
      // A choice among fixed elements, as the items of a list are.
      for (const Expr& item : {node[1], node[2]}) {
        if (item->reads_memory && !varies(item)) elements.push_back(item->fingerprint);
      }
    }
    std::ranges::sort(elements);
    elements.erase(std::ranges::unique(elements).begin(), elements.end());
    return elements;
  }

  /// A term that is tested before it is added is no product: the sum is not linear in it.
  void note_tested(const Expr& condition) {
    for (const Expr& e : nodes_of(condition)) barren_.insert(e);
  }

  const Program& program_;
  const Sum& sum_;
  Exprs summed_;
  /// All of a term that would be found here, but for its factors.
  ProductTerm place_;
  ExprSet barren_;
};

}  // namespace

Expr ProductTerm::wrapped(Expr total) const {
  for (const auto& [wrapper, operand] : std::views::reverse(wrappers)) {
    Exprs args = wrapper->args;
    args[operand] = total;
    total = with_args(wrapper, std::move(args));
  }
  return total;
}

ProductTerms find_products(const Program& program, const Sum& sum) {
  Search search(program, sum);
  const Expr rest = search.take(sum.value);
  return {std::move(search.products), rest};
}

}  // namespace opwright
