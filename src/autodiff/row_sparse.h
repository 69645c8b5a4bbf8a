#pragma once

#include <span>

#include "ir/program.h"

namespace opwright {

/// Whether an op reads an input only at rows that data names, as in `table[ids[j], d]`.
bool has_row_sparse_gradient(const Program& program, TensorId input);

/// A backward pass in three programs, so that some gradients cost nothing for rows they leave zero:
///
///     d_table[ids[j], d] += e   ->   list:     rows[j] = ids[j]
///                                    compute:  d_table[slots[j], d] += e
///
/// Between the last two, the caller numbers each gradient's distinct rows. All three take the
/// backward pass's symbols and inputs first.
struct RowSparsePass {
  /// Makes the checks. Its results are integers of rank 0: how far loops with bounds from data run.
  Program measure;
  /// Takes those as further symbols. Gives, for each sparse gradient, a count and then that many
  /// lists of rows, with -1 where there is none.
  Program list;
  /// Takes them too, then each gradient's count of rows, and as further inputs the lists with each
  /// row replaced by its number. Gives the gradients.
  Program compute;
};

/// `sparse` are positions among the results of `backward`.
RowSparsePass make_row_sparse(const Program& backward, std::span<const std::size_t> sparse);

}  // namespace opwright
