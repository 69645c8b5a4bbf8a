#include "cpu/schedule/storage.h"

namespace opwright {

TensorId Storage::home_of(TensorId tensor) const {
  const auto successor = in_place.find(tensor);
  return successor == in_place.end() ? tensor : home_of(successor->second);
}

Program with_storage(Program program, const Storage& storage) {
  std::vector<Tensor>& tensors = program.tensors;
  tensors.resize(tensors.size() + storage.copies.size() + storage.tiles.size());
  for (const auto& [id, layout] : storage.layouts) tensors[id].layout = layout;
  for (const auto& [id, copy] : storage.copies) {
    const Tensor& original = tensors[copy.original];
    tensors[id] = {original.name + "_transposed", original.dtype, original.shape, copy.layout};
  }
  for (const auto& [id, tile] : storage.tiles)
    tensors[id] = {"tile", tile.dtype, tile.shape, iota<int>(tile.shape.size())};
  for (const auto& [id, other] : storage.in_place)
    tensors[id].layout = tensors[storage.home_of(id)].layout;
  return program;
}

}  // namespace opwright
