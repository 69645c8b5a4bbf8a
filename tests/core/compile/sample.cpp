#include "sample.h"

#include <fmt/core.h>
#include <gtest/gtest.h>

#include <cmath>
#include <random>
#include <utility>

#include "autodiff/reverse.h"
#include "elaborate/elaborate.h"
#include "ir/evaluate.h"
#include "ir/interpreter.h"
#include "ir/printer.h"
#include "ir/verifier.h"
#include "transform/checks.h"
#include "transform/specialise.h"

namespace opwright {
namespace {

Program header_of(const Example& example) {
  Program header;
  for (const auto& [name, shape, ids] : example.parameters) {
    Exprs sizes;
    while (sizes.size() < shape.size()) {
      sizes.push_back(variable(fmt::format("{}{}", name, sizes.size())));
      header.symbols.push_back({sizes.back()});
    }
    header.inputs.push_back(header.declare(name, ids > 0 ? DType::Int64 : DType::Float64, sizes));
  }
  return header;
}

std::vector<Scalar> symbols_of(const Example& example) {
  std::vector<Scalar> symbols;
  for (const Example::Parameter& parameter : example.parameters) {
    for (const std::int64_t size : parameter.shape) symbols.push_back({.integer = size});
  }
  return symbols;
}

Array random_array(DType dtype, const std::vector<std::int64_t>& shape, std::int64_t ids, Data data,
                   std::mt19937_64 generator) {
  const std::int64_t count = dense_bytes(DType::Int8, shape);
  const auto words = std::make_shared<std::vector<std::int64_t>>(count + 1);
  Array array = dense_array({words, words->data()}, dtype, shape);
  for (std::int64_t i = 0; i < count; ++i) {
    double real = std::uniform_real_distribution(-1.0, 1.0)(generator);
    if (data != Data::Ordinary && generator() % 16 == 0)
      real *= data == Data::WithNans ? NAN : INFINITY;
    const Scalar value = is_float(dtype)
                             ? Scalar{.real = real}
                             : Scalar{.integer = static_cast<std::int64_t>(generator() % ids)};
    write_element(static_cast<std::byte*>(array.data) + (i * bytes_of(dtype)), dtype, value);
  }
  return array;
}

bool is_close(double a, double b) {
  return a == b || (std::isnan(a) && std::isnan(b)) ||
         (std::isfinite(b) && std::abs(a - b) <= 1e-12 * (1 + std::abs(b)));
}

}  // namespace

Sample::Sample(Example example)
    : example_(std::move(example)),
      elaborated_(header_of(example_)),
      symbols_(symbols_of(example_)),
      sizes_(elaborated_.symbols, symbols_) {
  std::string text = "import opwright as ow\nfrom opwright.lang import *\n";
  text += example_.preamble + "def f(";
  for (const Example::Parameter& parameter : example_.parameters)
    text += parameter.name + ": Tensor, ";
  std::vector<Binding> bindings;
  for (const TensorId input : elaborated_.inputs)
    bindings.emplace_back(std::in_place_type<TensorId>, input);
  const auto module = load_module({text + "):" + example_.body + "\n"});
  elaborated_ = elaborate(*module, "f", elaborated_, bindings, sizes_).program;
}

Program Sample::specialised() {
  return discharge_checks(specialise(elaborated_, sizes_), sizes_);
}

std::vector<TensorId> Sample::float_inputs() const {
  std::vector<TensorId> floats = elaborated_.inputs;
  std::erase_if(floats, [&](TensorId id) { return !is_float(elaborated_.tensors[id].dtype); });
  return floats;
}

Program Sample::gradient_of(Program program) const {
  std::vector<std::optional<TensorId>> cotangents;
  for (const TensorId result : program.results) {
    const Exprs shape = program.tensors[result].shape;
    cotangents.emplace_back(
        program.inputs.emplace_back(program.declare("cotangent", DType::Float64, shape)));
  }
  return transpose({std::move(program), float_inputs()}, cotangents);
}

std::vector<Array> Sample::inputs_for(const Program& program, Data data) const {
  const ExprMap<Scalar> known = bind_symbols(program.symbols, symbols_);
  std::vector<Array> arrays;
  for (const TensorId input : program.inputs) {
    const std::size_t position = arrays.size();
    std::vector<std::int64_t> shape;
    for (const Expr& size : program.tensors[input].shape)
      shape.push_back(interpret(size, known).integer);
    const std::int64_t ids =
        position < example_.parameters.size() ? example_.parameters[position].ids : 0;
    arrays.push_back(
        random_array(program.tensors[input].dtype, shape, ids, data, std::mt19937_64(position)));
  }
  return arrays;
}

std::int64_t Sample::arithmetic_of(const Program& program) const {
  return interpret(program, symbols_, inputs_for(program)).arithmetic;
}

void Sample::expect_same(const Program& before, const Program& after, Data data) const {
  SCOPED_TRACE(fmt::format("before:\n{}after:\n{}", to_string(before), to_string(after)));
  ASSERT_NO_THROW(verify(after));
  const std::vector<Array> inputs = inputs_for(before, data);
  const auto outcome = [&](const Program& program) -> std::pair<std::vector<Array>, std::string> {
    try {
      return {interpret(program, symbols_, inputs).results, ""};
    } catch (const Error& error) {
      return {{}, error.what()};
    }
  };
  const auto [expected, expected_error] = outcome(before);
  const auto [actual, error] = outcome(after);
  ASSERT_EQ(error, expected_error);
  ASSERT_EQ(actual.size(), expected.size());
  for (std::size_t i = 0; i < actual.size(); ++i) {
    ASSERT_EQ(actual[i].dtype, expected[i].dtype);
    ASSERT_EQ(actual[i].shape, expected[i].shape);
    const std::vector<double> ours = elements_of(actual[i]);
    const std::vector<double> theirs = elements_of(expected[i]);
    for (std::size_t k = 0; k < ours.size(); ++k) ASSERT_PRED2(is_close, ours[k], theirs[k]);
  }
}

std::vector<double> elements_of(const Array& array) {
  std::vector<double> elements;
  for (std::int64_t i = 0; i < dense_bytes(DType::Int8, array.shape); ++i) {
    const Scalar element = read_element(
        static_cast<const std::byte*>(array.data) + (i * bytes_of(array.dtype)), array.dtype);
    elements.push_back(element.real + static_cast<double>(element.integer));
  }
  return elements;
}

}  // namespace opwright
