#include "driver/blocked_product.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "analysis/facts.h"
#include "driver/views.h"
#include "ir/traverse.h"

namespace opwright {
namespace {

/// Large enough that a call of the function and of a kernel cost nothing beside the arithmetic.
constexpr std::int64_t kBlockBytes = std::int64_t{8} << 20;

using Sizes = std::span<const std::int64_t>;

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

/// The program of a box of an operand. Its further symbols are an origin and an extent for each of
/// the batch and free axes.
Program block_program(Program program, const MatrixOperand& operand, std::size_t batch_axes) {
  constexpr std::int64_t kOrdinaryLimit = (std::int64_t{1} << 31) - 1;
  Stage& stage = program.stages.back();
  Substitution shift;
  for (std::size_t i = 0; i < batch_axes + operand.free_axes; ++i) {
    const std::size_t axis = i < batch_axes ? i : operand.first_free + (i - batch_axes);
    Expr& size = program.tensors[operand.tensor].shape[axis];
    const Expr origin = variable("origin");
    const Expr extent = variable("extent");
    const std::int64_t limit = Facts(program).range_of(size).high;
    program.symbols.insert(program.symbols.end(), {{origin}, {extent}});
    program.assumptions.insert(
        program.assumptions.end(),
        {le(1, extent), le(extent, kOrdinaryLimit), le(origin, limit), le(origin + extent, size)});
    shift.add(stage.axes[axis], stage.axes[axis] + origin);
    size = extent;
  }
  stage.init = shift(stage.init);
  return program;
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

Array transposed(Array matrix) {
  std::swap(matrix.shape[0], matrix.shape[1]);
  std::swap(matrix.strides[0], matrix.strides[1]);
  return matrix;
}

/// Part of one axis.
Array sliced(Array array, std::size_t axis, std::int64_t first, std::int64_t count) {
  array.data = static_cast<std::byte*>(array.data) + (first * array.strides[axis]);
  array.shape[axis] = count;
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
    std::optional<Array> part = in_place_;
    std::vector<Scalar> symbols(workspace_.symbols.begin(), workspace_.symbols.end());
    for (const auto& [box, first] :
         {std::pair(&batch, std::size_t{0}), {&free, operand_.first_free}}) {
      for (std::size_t i = 0; i < box->origin.size(); ++i) {
        symbols.insert(symbols.end(), {{box->origin[i]}, {box->extent[i]}});
        if (part) part = sliced(*std::move(part), first + i, box->origin[i], box->extent[i]);
      }
    }
    return part ? *std::move(part) : side_.block.run(workspace_, symbols).front();
  }

  Array matrix(const Array& block, std::int64_t entry) const {
    std::optional<Array> found = matrix_in(block, entry);
    if (!found) internal_error("a block is no matrix");
    return *std::move(found);
  }

 private:
  /// One entry of the batch, if it is laid out as BLAS takes a matrix: by rows or by columns.
  std::optional<Array> matrix_in(const Array& block, std::int64_t entry) const {
    const auto down = merged_stride(block, operand_.first_free, operand_.free_axes);
    const auto across = merged_stride(block, first_inner_, inner_axes_);
    const std::int64_t rows =
        count_of(Sizes(block.shape).subspan(operand_.first_free, operand_.free_axes));
    const std::int64_t columns = count_of(inner());
    if (!down || !across || rows == 0 || columns == 0) return std::nullopt;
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

BlockedProduct::Side::Side(const Program& program, const MatrixOperand& operand,
                           std::size_t batch_axes, Engine engine)
    : whole(program, engine), block(block_program(program, operand, batch_axes), engine) {}

BlockedProduct::BlockedProduct(const PieceOrder::Multiply& step, Engine engine)
    : product_(step.product),
      place_(place_of(product_.span)),
      left_(step.left, product_.left, product_.batch_axes, engine),
      right_(step.right, product_.right, product_.batch_axes, engine) {}

Report::Product BlockedProduct::run(Workspace& workspace, const Multiply& multiply) const {
  const Matrices left(left_, product_.left, product_.batch_axes, workspace);
  const Matrices right(right_, product_.right, product_.batch_axes, workspace);
  const Report::Product sizes{.place = place_,
                              .is_backward = product_.is_derivative,
                              .batch = count_of(left.batch()),
                              .rows = count_of(left.free()),
                              .inner = count_of(left.inner()),
                              .columns = count_of(right.free())};
  const Program& program = left_.whole.program();
  const DType dtype = program.tensors[product_.result].dtype;
  const Array& result = workspace.arrays[product_.result] =
      new_array(dtype, shapes_of(program, {&product_.result, 1}, workspace.symbols).front());
  if (count_of(result.shape) == 0 || sizes.inner == 0) {
    std::fill_n(static_cast<std::byte*>(result.data), dense_bytes(dtype, result.shape),
                std::byte{});
    return sizes;
  }

  // The right operand stays whole unless it outgrows what it is made from, as patches do. A block
  // of rows may be as large as it, or the function would spend its time reading it again.
  const std::int64_t room = kBlockBytes / bytes_of(dtype);
  const std::vector<Box> columns =
      boxes_of(right.free(), std::max(room, 2 * right.source_elements()) / sizes.inner);
  const std::int64_t width = columns.front().count;
  const std::int64_t row = std::max(sizes.inner, width);
  const std::vector<Box> rows = boxes_of(left.free(), std::max(room, width * sizes.inner) / row);
  const bool is_whole = rows.size() == 1 && columns.size() == 1;
  const Array all = dense_array(result.owner, dtype, {sizes.batch * sizes.rows, sizes.columns});
  for (const Box& batch :
       boxes_of(left.batch(), is_whole ? room / sizes.inner / (sizes.rows + width) : 1)) {
    for (const Box& across : columns) {
      const Array b = right.block(batch, across);
      for (const Box& down : rows) {
        const Array a = left.block(batch, down);
        for (std::int64_t entry = 0; entry < batch.count; ++entry) {
          const std::int64_t top = ((batch.first + entry) * sizes.rows) + down.first;
          const Array place =
              sliced(sliced(all, 0, top, down.count), 1, across.first, across.count);
          const Array c = columns.size() == 1 ? place : new_array(dtype, place.shape);
          multiply(left.matrix(a, entry), transposed(right.matrix(b, entry)), c);
          if (columns.size() > 1) copy_elements(c, place);
        }
      }
    }
  }
  return sizes;
}

}  // namespace opwright
