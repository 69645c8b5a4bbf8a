#include "call/operator.h"

#include "call/annotations.h"
#include "call/dispatched_call.h"
#include "hooks/mark_products.h"
#include "ir/sites.h"

namespace opwright {
namespace {

/// Completes the sites of a program that was elaborated under hooks.
Program with_sites(Program program, const std::string& op) {
  const auto sites = std::make_shared<Sites>(*program.sites);
  sites->op = op;
  program.sites = sites;
  if (sites->interest.products) program = mark_products(std::move(program));
  if (!has_sites(program)) program.sites = nullptr;
  return program;
}

}  // namespace

const Signature& Operator::signature() const {
  return state_->signature;
}

const Lineage& Operator::lineage() const {
  return state_->lineage;
}

Results Operator::call(const Arguments& arguments, const Context& context,
                       const Allocate& allocate) const {
  return DispatchedCall(*this, arguments, context).run(allocate);
}

std::size_t Operator::result_count(const Arguments& arguments) const {
  return DispatchedCall(*this, arguments, {}).dispatch->shapes.size();
}

std::vector<Operator> parse_operators(Source source) {
  const std::shared_ptr<const Module> module = load_module(std::move(source));
  std::vector<Operator> operators;
  for (const Signature& signature : ops_of(*module)) {
    const Tracer trace = [module, signature](const Header& header, Specialisation& sizes) {
      for (std::size_t i = 0; i < header.bindings.size(); ++i) {
        if (const auto* attribute = std::get_if<Attribute>(&header.bindings[i]))
          refuse_string_for_bool(signature, i, *attribute);
      }
      const std::string& name = signature.name;
      Elaboration op = elaborate(*module, name, header.program, header.bindings, sizes);
      if (op.program.sites) op.program = with_sites(std::move(op.program), name);
      return op;
    };
    operators.emplace_back(
        std::make_shared<Operator::State>(signature, trace, Lineage{signature.name}));
  }
  return operators;
}

}  // namespace opwright
