#include "cpu/schedule/storage_planner.h"

namespace opwright {

bool StoragePlanner::is_open(TensorId tensor) const {
  const TensorId home = storage_.home_of(tensor);
  return !storage_.layouts.contains(home) && !program_.is_result(home) &&
         (program_.compute_of(home) != nullptr || in_scans_.contains(home));
}

bool StoragePlanner::is_available(TensorId tensor, int axis) const {
  return is_open(tensor) || copy_of(tensor, moved_inward(tensor, axis));
}

TensorId StoragePlanner::with_innermost(TensorId tensor, int axis) {
  return with_layout(tensor, moved_inward(tensor, axis));
}

TensorId StoragePlanner::row_major(TensorId tensor) {
  return with_layout(tensor, iota<int>(stored_.tensors[tensor].shape.size()));
}

void StoragePlanner::fix(TensorId tensor) {
  if (is_open(tensor)) storage_.layouts[storage_.home_of(tensor)] = stored_.tensors[tensor].layout;
}

void StoragePlanner::update_in_place(TensorId earlier, TensorId later) {
  if (storage_.home_of(earlier) == storage_.home_of(later)) return;
  const TensorId home = storage_.home_of(earlier);
  storage_.in_place[home] = later;
  refresh();
}

void StoragePlanner::add_from_scan(TensorId tensor, bool is_open) {
  uncopied_.insert(tensor);
  if (is_open) in_scans_.insert(tensor);
}

TensorId StoragePlanner::add_tile(Storage::Tile tile) {
  const TensorId id = next_id();
  storage_.tiles[id] = std::move(tile);
  refresh();
  return id;
}

Layout StoragePlanner::moved_inward(TensorId tensor, int axis) const {
  Layout layout = stored_.tensors[tensor].layout;
  std::erase(layout, axis);
  layout.push_back(axis);
  return layout;
}

std::optional<TensorId> StoragePlanner::copy_of(TensorId tensor, const Layout& layout) const {
  for (const auto& [id, copy] : storage_.copies) {
    if (copy.original == tensor && copy.layout == layout) return id;
  }
  return std::nullopt;
}

TensorId StoragePlanner::with_layout(TensorId tensor, const Layout& layout) {
  if (is_open(tensor)) {
    storage_.layouts[storage_.home_of(tensor)] = layout;
    refresh();
  }
  if (stored_.tensors[tensor].layout == layout || !may_copy(tensor)) return tensor;
  if (const std::optional<TensorId> copy = copy_of(tensor, layout)) return *copy;
  const TensorId id = next_id();
  storage_.copies[id] = {tensor, layout};
  refresh();
  return id;
}

}  // namespace opwright
