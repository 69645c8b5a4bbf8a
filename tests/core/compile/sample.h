#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "ir/program.h"
#include "ir/specialisation.h"

namespace opwright {

/// The body of an op, and a call of it.
struct Example {
  struct Parameter {
    std::string name;
    std::vector<std::int64_t> shape;
    /// If positive, it holds integers below this. Otherwise it holds float64.
    std::int64_t ids = 0;
  };

  std::vector<Parameter> parameters;
  std::string body;
  /// What stands before the `def`.
  std::string preamble = "@ow.op\n";
};

enum class Data : std::uint8_t { Ordinary, WithNans, WithInfinities };

/// An example as a program, with the interpreter as the oracle for what passes make of it.
class Sample {
 public:
  explicit Sample(Example example);

  const Program& elaborated() const { return elaborated_; }
  /// With its sizes decided and its checks discharged, as most passes first see it.
  Program specialised();
  Specialisation& sizes() { return sizes_; }
  const std::vector<Scalar>& symbols() const { return symbols_; }
  std::vector<TensorId> float_inputs() const;

  /// Takes a cotangent for each result as well, and gives the gradient of each float input.
  Program gradient_of(Program program) const;

  /// Seeded: the input at one position is the same for every program.
  std::vector<Array> inputs_for(const Program& program, Data data = Data::Ordinary) const;
  std::int64_t arithmetic_of(const Program& program) const;
  /// Verifies `after`, and holds its results or its error to those of `before`.
  void expect_same(const Program& before, const Program& after, Data data = Data::Ordinary) const;

 private:
  Example example_;
  Program elaborated_;
  std::vector<Scalar> symbols_;
  Specialisation sizes_;
};

/// The elements of a dense array.
std::vector<double> elements_of(const Array& array);

}  // namespace opwright
