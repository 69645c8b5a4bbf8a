#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "call/invocation.h"

namespace opwright {

/// What a call gives one parameter: a value that is fixed, one operand, or a list of operands.
struct Slot {
  /// `Int` and `Float` are operands too, of a parameter whose own kind does not say so.
  enum class Kind : std::uint8_t { Fixed, Operand, List, Int, Float };

  std::string parameter;
  Kind kind = Kind::Operand;
  Attribute value;  ///< Fixed
  int length = 0;   ///< List
};

/// The slot of one operand, whose kind in the call is `kind`.
Slot operand_slot(const Parameter& parameter, ParameterKind kind);

/// A derivative of an op, or another step from one op to a new one. Whoever asks for a derivative,
/// in whatever language, does so by one of these. `BoundOp`'s methods say what each kind means.
struct Derivation {
  enum class Kind : std::uint8_t { Adjoint, Tangent, Batch, Stash, Resume };

  Kind kind = Kind::Adjoint;
  /// As `operands_of` numbers them. Each list is ascending.
  std::vector<int> operands;
  std::vector<int> results;  ///< Adjoint
  std::vector<int> sparse;   ///< Adjoint
  std::vector<int> unread;   ///< Adjoint, Tangent
};

/// The operands to differentiate by: those of `parameters`, which must be float tensors, or else
/// all that are.
std::vector<int> choose_operands(const Signature& signature, const Program& program,
                                 std::span<const CallOperand> operands,
                                 const std::optional<std::vector<int>>& parameters);

/// These throw unless what `step` differentiates by, or seeds, has a derivative.
void check_sources(const Signature& signature, const Program& elaborated,
                   std::span<const CallOperand> operands, const Derivation& step);
void check_results(const Signature& signature, const Program& program,
                   std::span<const int> results);

/// The tensors that `step` differentiates by. The program gains one for each scalar.
std::vector<TensorId> sources_of(Program& program, std::span<const CallOperand> operands,
                                 const Derivation& step);

/// An adjoint or a tangent, as `autodiff` gives them. `seeds` are inputs: the cotangent of each of
/// `step.results`, or the tangent of each of `step.operands`.
Program differentiate(Program program, std::span<const CallOperand> operands,
                      const Derivation& step, std::span<const TensorId> seeds);

/// What runs on a program before it is differentiated. With none, the derivative is slow, but keeps
/// to the loops of the op's text and asks no more about sizes than that does.
enum class Passes : std::uint8_t { Prepare, None };

/// The same for a derivative that is an op of its own, whose seeds have sizes of their own. It
/// checks all that it is given.
Program trace_derivative(const Signature& signature, Program elaborated,
                         std::span<const CallOperand> operands, const Derivation& step,
                         std::span<const TensorId> seeds, Specialisation& sizes,
                         Passes passes = Passes::Prepare);

// Flat operators: each parameter is one operand of a `BoundOp`.

/// `op`, with some parameters fixed and its lists spread. Throws if the slots do not fit it.
Operator flatten(const Operator& op, const std::vector<Slot>& slots);

/// Throws if the step names what `flat` does not have.
Operator derive(const Operator& flat, const Derivation& step, Passes passes = Passes::Prepare);

/// The input that a tensor operand is bound to.
TensorId input_of(const Header& header, int operand);

/// Takes the first axis from the inputs of `operands`, and gives its size. The header gains checks
/// that their sizes agree.
Expr take_batch_axis(Header& header, const std::vector<int>& operands, const Span& span);

}  // namespace opwright
