#include "hooks/blocked_product.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "arrays/views.h"
#include "call/invocation.h"
#include "hooks/box_programs.h"
#include "hooks/skipped_terms.h"

namespace opwright {
namespace {

/// Large enough that a call of the function and of a kernel cost nothing beside the arithmetic.
constexpr std::int64_t kBlockBytes = std::int64_t{8} << 20;

using Sizes = std::span<const std::int64_t>;

/// Some neighbouring axes of a tensor, restricted so that their elements are one run of all theirs.
struct Box {
  Words origin;
  Words extent;
  /// The run, in row-major order.
  std::int64_t first = 0;
  std::int64_t count = 1;
};

std::int64_t count_of(Sizes sizes) {
  return dense_bytes(DType::Bool, sizes);
}

/// Cuts axes, none of which is empty, into boxes of similar sizes and at most `most` elements.
std::vector<Box> boxes_of(Sizes sizes, std::int64_t most) {
  Box box{Words(sizes.size()), {sizes.begin(), sizes.end()}, 0, count_of(sizes)};
  most = std::max<std::int64_t>(most, 1);
  if (box.count <= most) return {box};
  std::size_t cut = 0;
  for (; count_of(sizes.subspan(cut + 1)) > most; ++cut) box.extent[cut] = 1;
  const std::int64_t unit = count_of(sizes.subspan(cut + 1));
  const std::int64_t parts = ((sizes[cut] - 1) / (most / unit)) + 1;
  const std::int64_t step = ((sizes[cut] - 1) / parts) + 1;

  std::vector<Box> boxes;
  for (const std::int64_t total = box.count; box.first < total; box.first += box.count) {
    std::int64_t rest = box.first / unit;
    for (std::size_t axis = cut + 1; axis-- > 0; rest /= sizes[axis])
      box.origin[axis] = rest % sizes[axis];
    box.extent[cut] = std::min(step, sizes[cut] - box.origin[cut]);
    box.count = box.extent[cut] * unit;
    boxes.push_back(box);
  }
  return boxes;
}

/// As the symbols of a program for that box.
void append(std::vector<Scalar>& symbols, const Box& box) {
  for (std::size_t i = 0; i < box.origin.size(); ++i)
    symbols.insert(symbols.end(), {{box.origin[i]}, {box.extent[i]}});
}

std::vector<std::size_t> boxed_axes(const MatrixOperand& operand, std::size_t batch_axes) {
  std::vector<std::size_t> axes;
  for (std::size_t i = 0; i < batch_axes; ++i) axes.push_back(i);
  for (std::size_t i = 0; i < operand.free_axes; ++i) axes.push_back(operand.first_free + i);
  return axes;
}

/// The stride of some axes as one, if their elements are evenly spaced. It is 0 for one element.
std::optional<std::int64_t> merged_stride(const Array& array, std::size_t first,
                                          std::size_t count) {
  std::int64_t stride = 0;
  std::int64_t elements = 1;
  for (std::size_t axis = first + count; axis-- > first; elements *= array.shape[axis]) {
    if (array.shape[axis] == 1) continue;
    if (elements == 1) stride = array.strides[axis];
    if (stride <= 0 || array.strides[axis] != stride * elements) return std::nullopt;
  }
  return stride;
}

std::string place_of(const Span& span) {
  const Position position = position_of(span);
  return fmt::format("{}:{}", position.file, position.line);
}

/// `first` is the first of the box's axes.
Array sliced(Array array, std::size_t first, const Box& box) {
  for (std::size_t i = 0; i < box.origin.size(); ++i) {
    array.data = static_cast<std::byte*>(array.data) + (box.origin[i] * array.strides[first + i]);
    array.shape[first + i] = box.extent[i];
  }
  return array;
}

}  // namespace

/// One operand in one run. Its matrices have the free axis first.
class BlockedProduct::Matrices {
 public:
  Matrices(const Side& side, const MatrixOperand& operand, std::size_t batch_axes,
           Workspace& workspace)
      : side_(side),
        operand_(operand),
        batch_axes_(batch_axes),
        workspace_(workspace),
        shape_(shapes_of(side.whole.program(), {&operand.tensor, 1}, workspace.symbols).front()),
        inner_axes_(shape_.size() - batch_axes - operand.free_axes),
        first_inner_(operand.first_free == batch_axes ? batch_axes + operand.free_axes
                                                      : batch_axes),
        in_place_(side.whole.view(workspace)) {
    if (in_place_ && !matrix_in(*in_place_, 0)) in_place_.reset();
  }

  Sizes batch() const { return Sizes(shape_).first(batch_axes_); }
  Sizes free() const { return Sizes(shape_).subspan(operand_.first_free, operand_.free_axes); }
  Sizes inner() const { return Sizes(shape_).subspan(first_inner_, inner_axes_); }

  /// How many elements the tensors have that it is made from.
  std::int64_t source_elements() const {
    std::int64_t elements = 0;
    for (const TensorId input : side_.whole.program().inputs)
      elements += count_of(workspace_.arrays[input].shape);
    return elements;
  }

  Array block(const Box& batch, const Box& free) const {
    if (in_place_) return sliced(sliced(*in_place_, 0, batch), operand_.first_free, free);
    return compute(side_.block, batch, free);
  }

  /// One entry of a block. `mask` keeps the block's mask, once that has been needed.
  SkippingMatrix skipping(const Array& block, const Box& batch, const Box& free, std::int64_t entry,
                          std::optional<Array>& mask) const {
    SkippingMatrix skipping{matrix(block, entry), operand_.skips_zeros};
    if (!side_.mask) return skipping;
    skipping.mask = [&, entry, &piece = *side_.mask] {
      if (!mask) mask = compute(piece, batch, free);
      return matrix(*mask, entry);
    };
    return skipping;
  }

 private:
  Array compute(const Piece& piece, const Box& batch, const Box& free) const {
    std::vector<Scalar> symbols(workspace_.symbols.begin(), workspace_.symbols.end());
    append(symbols, batch);
    append(symbols, free);
    return piece.run(workspace_, symbols).front();
  }

  Array matrix(const Array& block, std::int64_t entry) const {
    std::optional<Array> found = matrix_in(block, entry);
    if (!found) internal_error("a block is no matrix");
    return *std::move(found);
  }

  /// One entry of the batch, if it is laid out as BLAS takes a matrix: by rows or by columns.
  std::optional<Array> matrix_in(const Array& block, std::int64_t entry) const {
    const auto down = merged_stride(block, operand_.first_free, operand_.free_axes);
    const auto across = merged_stride(block, first_inner_, inner_axes_);
    const std::int64_t rows =
        count_of(Sizes(block.shape).subspan(operand_.first_free, operand_.free_axes));
    const std::int64_t columns = count_of(inner());
    if (!down || !across || count_of(block.shape) == 0) return std::nullopt;
    const std::int64_t bytes = bytes_of(block.dtype);
    Array matrix{block.data, block.dtype, {rows, columns}, {*down, *across}, block.owner};
    if (columns == 1) matrix.strides[1] = bytes;
    if (rows == 1) matrix.strides[0] = matrix.strides[1] == bytes ? columns * bytes : bytes;
    const bool by_rows = matrix.strides[1] == bytes && matrix.strides[0] >= columns * bytes;
    const bool by_columns = matrix.strides[0] == bytes && matrix.strides[1] >= rows * bytes;
    if (!by_rows && !by_columns) return std::nullopt;
    for (std::size_t axis = batch_axes_; axis-- > 0; entry /= block.shape[axis]) {
      matrix.data =
          static_cast<std::byte*>(matrix.data) + (entry % block.shape[axis] * block.strides[axis]);
    }
    return matrix;
  }

  const Side& side_;
  const MatrixOperand& operand_;
  std::size_t batch_axes_;
  Workspace& workspace_;
  Words shape_;
  std::size_t inner_axes_;
  std::size_t first_inner_;
  std::optional<Array> in_place_;
};

/// One run of a product whose result is not empty.
class BlockedProduct::Run {
 public:
  Run(const BlockedProduct& step, const Matrices& left, const Matrices& right, Workspace& workspace)
      : step_(step), left_(left), right_(right), workspace_(workspace), dtype_(step.dtype()) {
    // Each block costs a pass over the sums, so it may be as large as they are.
    std::int64_t room = kBlockBytes / bytes_of(dtype_);
    for (const TensorId sum : step.sums_)
      room = std::max(room, count_of(workspace.arrays[sum].shape));
    // The right operand stays whole unless it outgrows what it is made from, as patches do. A block
    // of rows may be as large as it, or the function would spend its time reading it again.
    const std::int64_t inner = std::max<std::int64_t>(count_of(left.inner()), 1);
    columns_ = boxes_of(right.free(), std::max(room, 2 * right.source_elements()) / inner);
    const std::int64_t width = columns_.front().count;
    rows_ = boxes_of(left.free(), std::max(room, width * inner) / std::max(inner, width));
    const std::int64_t height = rows_.front().count;
    const std::int64_t largest = std::max({height * inner, inner * width, height * width});
    batches_ =
        boxes_of(left.batch(), rows_.size() == 1 && columns_.size() == 1 ? room / largest : 1);
  }

  void operator()(const Multiply& multiply) const {
    const bool has_terms = count_of(left_.inner()) > 0;
    for (const Box& batch : batches_) {
      for (const Box& columns : columns_) {
        const Array b = has_terms ? right_.block(batch, columns) : Array{};
        for (const Box& rows : rows_) {
          const Array c = block_for(batch, rows, columns);
          if (has_terms) {
            multiply_each(multiply, batch, rows, columns, b, c);
          } else {
            fill_with_zeros(c);
          }
          deliver(c, batch, rows, columns);
        }
      }
    }
  }

 private:
  void multiply_each(const Multiply& multiply, const Box& batch, const Box& rows,
                     const Box& columns, const Array& b, const Array& c) const {
    const Array a = left_.block(batch, rows);
    std::optional<Array> left_mask;
    std::optional<Array> right_mask;
    for (std::int64_t entry = 0; entry < batch.count; ++entry) {
      Array place = dense_array(c.owner, dtype_, {rows.count, columns.count});
      place.data = static_cast<std::byte*>(c.data) + (entry * dense_bytes(dtype_, place.shape));
      multiply_skipping(multiply, left_.skipping(a, batch, rows, entry, left_mask),
                        right_.skipping(b, batch, columns, entry, right_mask), place);
    }
  }

  Array& result() const { return workspace_.arrays[step_.product_.result]; }

  Array place_of(const Box& batch, const Box& rows, const Box& columns) const {
    const std::size_t first = batch.origin.size();
    return sliced(sliced(sliced(result(), 0, batch), first, rows), first + rows.origin.size(),
                  columns);
  }

  /// Row-major memory for a block of the result: its place there, if that will do.
  Array block_for(const Box& batch, const Box& rows, const Box& columns) const {
    if (!step_.addition_ && columns_.size() == 1) return place_of(batch, rows, columns);
    Words shape;
    for (const Box* box : {&batch, &rows, &columns})
      shape.insert(shape.end(), box->extent.begin(), box->extent.end());
    return new_array(dtype_, std::move(shape));
  }

  void deliver(const Array& block, const Box& batch, const Box& rows, const Box& columns) const {
    if (!step_.addition_) {
      if (columns_.size() > 1) copy_elements(block, place_of(batch, rows, columns));
      return;
    }
    std::vector<Scalar> symbols(workspace_.symbols.begin(), workspace_.symbols.end());
    for (const Box* box : {&batch, &rows, &columns}) append(symbols, *box);
    result() = block;
    std::vector<Array> sums = step_.addition_->run(workspace_, symbols);
    for (std::size_t i = 0; i < sums.size(); ++i)
      workspace_.arrays[step_.sums_[i]] = std::move(sums[i]);
    result() = {};
  }

  const BlockedProduct& step_;
  const Matrices& left_;
  const Matrices& right_;
  Workspace& workspace_;
  DType dtype_;
  std::vector<Box> batches_;
  std::vector<Box> rows_;
  std::vector<Box> columns_;
};

BlockedProduct::Side::Side(const PieceOrder::Operand& programs, const MatrixOperand& operand,
                           std::size_t batch_axes, Engine engine)
    : whole(programs.values, engine),
      block(compute_box(programs.values, boxed_axes(operand, batch_axes)), engine) {
  if (programs.mask)
    mask.emplace(compute_box(*programs.mask, boxed_axes(operand, batch_axes)), engine);
}

BlockedProduct::BlockedProduct(const PieceOrder::Multiply& step, Engine engine)
    : product_(step.product),
      place_(place_of(product_.span)),
      left_(step.left, product_.left, product_.batch_axes, engine),
      right_(step.right, product_.right, product_.batch_axes, engine),
      sums_(step.sums) {
  if (!sums_.empty()) addition_.emplace(read_box(step.addition, product_.result), engine);
}

DType BlockedProduct::dtype() const {
  return left_.whole.program().tensors[product_.result].dtype;
}

Report::Product BlockedProduct::run(Workspace& workspace, const Multiply& multiply) const {
  const Matrices left(left_, product_.left, product_.batch_axes, workspace);
  const Matrices right(right_, product_.right, product_.batch_axes, workspace);
  Report::Product entry{.place = place_,
                        .is_backward = product_.is_derivative,
                        .batch = count_of(left.batch()),
                        .rows = count_of(left.free()),
                        .inner = count_of(left.inner()),
                        .columns = count_of(right.free())};
  const Words shape =
      shapes_of(left_.whole.program(), {&product_.result, 1}, workspace.symbols).front();
  if (!addition_) workspace.arrays[product_.result] = new_array(dtype(), shape);
  if (count_of(shape) > 0) Run(*this, left, right, workspace)(multiply);
  return entry;
}

}  // namespace opwright
