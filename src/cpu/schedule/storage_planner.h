#pragma once

#include <optional>
#include <set>

#include "cpu/schedule/storage.h"

namespace opwright {

/// Decides a `Storage` greedily, as nests ask for layouts. A temporary takes the layout of the
/// first request, and other requests are met by a transposed copy.
class StoragePlanner {
 public:
  /// No copy is made of the tensors in `uncopied`.
  StoragePlanner(const Program& program, std::set<TensorId> uncopied)
      : program_(program), uncopied_(std::move(uncopied)), stored_(program) {}

  const Storage& decisions() const { return storage_; }
  /// `with_storage` of the decisions so far. The next one invalidates references into it.
  const Program& stored() const { return stored_; }

  /// Whether it is a temporary whose layout is still to be decided.
  bool is_open(TensorId tensor) const;
  bool may_copy(TensorId tensor) const { return !uncopied_.contains(tensor); }
  /// Whether the tensor can be had with `axis` innermost, and no further copy.
  bool is_available(TensorId tensor, int axis) const;

  // These two give the tensor itself, or its copy.
  TensorId with_innermost(TensorId tensor, int axis);
  TensorId row_major(TensorId tensor);

  /// Settles the layout as it is.
  void fix(TensorId tensor);
  /// `earlier` must be open, and takes the memory and the layout of `later`.
  void update_in_place(TensorId earlier, TensorId later);
  /// Takes a tensor that a scan defines. It changes from step to step, so no copy is made of it.
  void add_from_scan(TensorId tensor, bool is_open);
  TensorId add_tile(Storage::Tile tile);

 private:
  Layout moved_inward(TensorId tensor, int axis) const;
  std::optional<TensorId> copy_of(TensorId tensor, const Layout& layout) const;
  TensorId with_layout(TensorId tensor, const Layout& layout);
  TensorId next_id() const { return static_cast<TensorId>(stored_.tensors.size()); }
  void refresh() { stored_ = with_storage(program_, storage_); }

  const Program& program_;
  std::set<TensorId> uncopied_;
  std::set<TensorId> in_scans_;
  Storage storage_;
  Program stored_;
};

}  // namespace opwright
