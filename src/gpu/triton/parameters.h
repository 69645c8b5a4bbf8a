#pragma once

#include <map>
#include <string>
#include <vector>

#include "gpu/schedule/schedule.h"

namespace opwright::gpu {

/// What the host passes to a kernel: a tensor, or else the value of a formula of symbols.
struct Parameter {
  std::string name;
  TensorId tensor = -1;
  /// A float travels as its bits, which no launcher can round.
  Expr scalar;
  bool has_64_bits = false;
};

/// Names the parameters of a module's kernels. An op's text may come from anywhere, so no name of
/// its own is used: `in0` is the first input, `in0_size1` the size of its axis 1, and so on.
class Parameters {
 public:
  explicit Parameters(const Schedule& schedule) : schedule_(schedule) {}

  std::string of_tensor(TensorId tensor);
  std::string of_scalar(const Expr& scalar, bool has_64_bits);
  /// The number of the program at which a group of a kernel ends.
  std::string of_boundary(const Expr& programs);

  /// Those with these names, each once: the tensors, and then the scalars.
  std::vector<Parameter> named(const std::vector<std::string>& names) const;

 private:
  std::string numbered(const std::string& stem) { return stem + std::to_string(counts_[stem]++); }
  std::string name_for(TensorId tensor);
  std::string name_for(const Expr& scalar);

  const Schedule& schedule_;
  std::vector<Parameter> all_;
  std::map<std::string, int> counts_;
};

}  // namespace opwright::gpu
