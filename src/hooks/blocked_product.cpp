#include "hooks/blocked_product.h"

#include <algorithm>
#include <initializer_list>
#include <map>
#include <set>
#include <utility>

#include "arrays/views.h"
#include "hooks/box_programs.h"
#include "hooks/extern_products.h"
#include "hooks/finite_range.h"
#include "hooks/skipped_terms.h"
#include "ir/evaluate.h"
#include "runtime/abi.h"
#include "support/interruption.h"

namespace opwright {
namespace {

/// Large enough that a call of the function and of a kernel cost nothing beside the arithmetic.
constexpr std::int64_t kBlockBytes = std::int64_t{8} << 20;

using Sizes = std::span<const std::int64_t>;
using Shape = std::vector<std::int64_t>;

/// Some neighbouring axes of a tensor, restricted so that their elements are one run of all theirs.
struct Box {
  Shape origin;
  Shape extent;
  /// The run, in row-major order.
  std::int64_t first = 0;
  std::int64_t count = 1;
};

std::int64_t count_of(Sizes sizes) {
  return dense_bytes(DType::Bool, sizes);
}

/// Cuts axes, none of which is empty, into boxes of similar sizes and at most `most` elements.
std::vector<Box> boxes_of(Sizes sizes, std::int64_t most) {
  Box box{Shape(sizes.size()), {sizes.begin(), sizes.end()}, 0, count_of(sizes)};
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

/// The boxes of neighbouring groups of axes, as one.
Box concatenated(std::initializer_list<Box> boxes) {
  Box all;
  for (const Box& box : boxes) {
    append(all.origin, box.origin);
    append(all.extent, box.extent);
  }
  return all;
}

/// The frame of a program for that box.
Frame within(Frame frame, const Box& box) {
  for (std::size_t i = 0; i < box.origin.size(); ++i)
    append(frame.symbols, {{box.origin[i]}, {box.extent[i]}});
  return frame;
}

Array sliced(Array array, const Box& box) {
  for (std::size_t i = 0; i < box.origin.size(); ++i)
    array.data = static_cast<std::byte*>(array.data) + (box.origin[i] * array.strides[i]);
  array.shape = box.extent;
  return array;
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

/// One entry of a block's batch, with the free axis first, if it is laid out as BLAS takes a
/// matrix: by rows or by columns.
std::optional<Array> matrix_in(const Array& block, const MatrixOperand& operand,
                               std::int64_t entry) {
  const auto down = merged_stride(block, operand.first_free(), operand.free_axes);
  const auto across = merged_stride(block, operand.first_inner(), operand.inner_axes);
  if (!down || !across) return std::nullopt;
  const std::int64_t rows =
      count_of(Sizes(block.shape).subspan(operand.first_free(), operand.free_axes));
  const std::int64_t columns =
      count_of(Sizes(block.shape).subspan(operand.first_inner(), operand.inner_axes));
  const std::int64_t bytes = bytes_of(block.dtype);
  Array matrix{block.data, block.dtype, {rows, columns}, {*down, *across}, block.owner};
  if (columns == 1) matrix.strides[1] = bytes;
  if (rows == 1) matrix.strides[0] = matrix.strides[1] == bytes ? columns * bytes : bytes;
  const bool by_rows = matrix.strides[1] == bytes && matrix.strides[0] >= columns * bytes;
  const bool by_columns = matrix.strides[0] == bytes && matrix.strides[1] >= rows * bytes;
  if (!by_rows && !by_columns) return std::nullopt;
  matrix.data = subarray(block, operand.batch_axes, entry).data;
  return matrix;
}

/// An operand, with programs for a box of its batch and free axes.
struct Side {
  Side(const Program& program, const MatrixOperand& form, const Compile& compile)
      : operand(form), values(boxed(program, form.tensor), compile) {
    if (form.mask) mask.emplace(boxed(program, *form.mask), compile);
  }

  Program boxed(const Program& program, TensorId tensor) const {
    std::vector axes = iota<std::size_t>(operand.batch_axes);
    for (std::size_t i = 0; i < operand.free_axes; ++i) axes.push_back(operand.first_free() + i);
    return compute_box(outline_stages(program, {tensor}), axes);
  }

  MatrixOperand operand;
  Subprogram values;
  std::optional<Subprogram> mask;
};

/// One box of an operand, in place if it is a batch of matrices there. Its mask is computed only if
/// an infinity or a NaN calls for it.
class Block {
 public:
  Block(const Side& side, Frame frame)
      : side_(side),
        frame_(std::move(frame)),
        values_(side.values.result(frame_, [&](const Array& view) {
          return matrix_in(view, side.operand, 0).has_value();
        })) {}

  SkippingMatrix entry(std::int64_t number) {
    const MatrixOperand& operand = side_.operand;
    SkippingMatrix skipping{matrix_in(values_, operand, number).value(), operand.skips_zeros};
    if (!side_.mask) return skipping;
    skipping.mask = [this, number] {
      if (!mask_) mask_ = side_.mask->result(frame_);
      return matrix_in(*mask_, side_.operand, number).value();
    };
    return skipping;
  }

 private:
  const Side& side_;
  Frame frame_;
  Array values_;
  std::optional<Array> mask_;
};

/// The routine of one product.
class BlockedProduct {
 public:
  /// Its results are `totals`, or if there are none, the product.
  BlockedProduct(const Program& program, const MatrixCall& call, TensorId product,
                 const std::vector<TensorId>& totals, const Compile& compile)
      : declarations_(declarations_of(program)),
        product_(product),
        totals_(totals),
        entry_(call.entry),
        left_(program, call.left, compile),
        right_(program, call.right, compile) {
    if (!totals.empty())
      epilogue_.emplace(read_box(outline_stages(program, totals), product), compile);
  }

  std::vector<TensorId> operands() const {
    std::set<TensorId> all;
    const auto add = [&](const Subprogram& part) {
      all.insert(part.program().inputs.begin(), part.program().inputs.end());
    };
    for (const Side* side : {&left_, &right_}) {
      add(side->values);
      if (side->mask) add(*side->mask);
    }
    if (epilogue_) add(*epilogue_);
    all.erase(product_);
    return {all.begin(), all.end()};
  }

  void operator()(const Frame& frame) const {
    const Hook& innermost = frame.hooks.innermost_matmul();
    const auto& hook = std::get<MatmulHook>(innermost);
    const Hooks others = frame.hooks.without(innermost);
    const MatrixOperand& left = left_.operand;
    const Shapes shapes =
        shapes_of(declarations_, std::vector{product_, left.tensor}, frame.symbols);
    const Axes axes{Sizes(shapes[0]).first(left.batch_axes),
                    Sizes(shapes[0]).subspan(left.batch_axes, left.free_axes),
                    Sizes(shapes[0]).last(right_.operand.free_axes),
                    count_of(Sizes(shapes[1]).subspan(left.first_inner(), left.inner_axes))};
    if (count_of(shapes[0]) == 0) {
      for (const TensorId total : totals_) fill_with_zeros(frame.arrays.at(total));
      return;
    }
    const Blocking blocks = choose_blocking(frame, axes);
    std::map<MatrixSide, ValueRange> ranges;
    const auto range_of = [&](MatrixSide side) {
      if (!ranges.contains(side)) ranges.emplace(side, measure(frame, blocks, side));
      return ranges.at(side);
    };
    const ProductCall call{describe(hook, axes), range_of, &others};
    run(frame, axes, blocks,
        [&](const Array& a, const Array& b, const Array& c) { hook.multiply(a, b, c, call); });
    if (hook.report && axes.inner > 0) hook.report->add(call.product);
  }

 private:
  struct Axes {
    Sizes batch;
    Sizes rows;
    Sizes columns;
    std::int64_t inner;
  };

  struct Blocking {
    std::vector<Box> batches;
    std::vector<Box> rows;
    std::vector<Box> columns;
  };

  DType dtype() const { return declarations_.tensors[product_].dtype; }

  const Side& side_of(MatrixSide side) const { return side == MatrixSide::Left ? left_ : right_; }

  Report::Product describe(const MatmulHook& hook, const Axes& axes) const {
    // A derivative's product has a factor of the source on the same side, if it has it at all.
    const bool has_weight = hook.weight && side_of(*hook.weight).operand.is_primal;
    return {.op = hook.label.empty() ? entry_.op : hook.label,
            .place = entry_.place,
            .is_backward = entry_.is_backward || hook.is_backward,
            .batch = count_of(axes.batch),
            .rows = count_of(axes.rows),
            .inner = axes.inner,
            .columns = count_of(axes.columns),
            .layer = hook.layer,
            .weight = has_weight ? hook.weight : std::nullopt};
  }

  /// Goes over an operand in the same blocks as the product, so it never exists whole here either.
  ValueRange measure(const Frame& frame, const Blocking& blocks, MatrixSide side) const {
    FiniteRange range;
    for (const Box& batch : blocks.batches) {
      for (const Box& free : side == MatrixSide::Left ? blocks.rows : blocks.columns) {
        throw_if_interrupted();
        Block block(side_of(side), within(frame, concatenated({batch, free})));
        for (std::int64_t i = 0; i < batch.count; ++i) range.add(block.entry(i).values);
      }
    }
    return range.result();
  }

  Blocking choose_blocking(const Frame& frame, const Axes& axes) const {
    const auto elements = [&](TensorId tensor) { return count_of(frame.arrays.at(tensor).shape); };
    // Each block costs a pass over the totals, so it may be as large as they are.
    std::int64_t budget = kBlockBytes / bytes_of(dtype());
    for (const TensorId total : totals_) budget = std::max(budget, elements(total));
    // The right operand stays whole unless it outgrows what it is made from, as patches do. A block
    // of rows may be as large as it, or the function would spend its time reading it again.
    std::int64_t sources = 0;
    for (const TensorId input : right_.values.program().inputs) sources += elements(input);
    const std::int64_t inner = std::max<std::int64_t>(axes.inner, 1);
    Blocking blocks{.columns = boxes_of(axes.columns, std::max(budget, 2 * sources) / inner)};
    const std::int64_t width = blocks.columns.front().count;
    blocks.rows = boxes_of(axes.rows, std::max(budget, width * inner) / std::max(inner, width));
    const std::int64_t height = blocks.rows.front().count;
    const std::int64_t largest = std::max({height * inner, inner * width, height * width});
    const bool is_whole = blocks.rows.size() == 1 && blocks.columns.size() == 1;
    blocks.batches = boxes_of(axes.batch, is_whole ? budget / largest : 1);
    return blocks;
  }

  void run(const Frame& frame, const Axes& axes, const Blocking& blocks,
           const Multiply& multiply) const {
    for (const Box& batch : blocks.batches) {
      for (const Box& columns : blocks.columns) {
        std::optional<Block> b;
        if (axes.inner > 0) b.emplace(right_, within(frame, concatenated({batch, columns})));
        for (const Box& rows : blocks.rows) {
          throw_if_interrupted();
          deliver(frame, concatenated({batch, rows, columns}), [&](const Array& c) {
            if (!b) return fill_with_zeros(c);
            Block a(left_, within(frame, concatenated({batch, rows})));
            Array matrix = dense_array(c.owner, c.dtype, {rows.count, columns.count});
            for (std::int64_t i = 0; i < batch.count; ++i) {
              matrix.data = subarray(c, axes.batch.size(), i).data;
              multiply_skipping(multiply, a.entry(i), b->entry(i), matrix);
            }
          });
        }
      }
    }
  }

  /// Has `fill` make one box of the product in row-major memory, and puts that where it belongs.
  void deliver(const Frame& frame, const Box& box,
               const std::function<void(const Array&)>& fill) const {
    const Array place = epilogue_ ? Array{} : sliced(frame.arrays.at(product_), box);
    // A host's buffer has no owner and may not last, and a Python traceback may refer to the block.
    if (place.owner && is_row_major(place)) return fill(place);
    const Array block = new_array(dtype(), box.extent);
    fill(block);
    if (!epilogue_) return copy_elements(block, place);

    Frame step = within(frame, box);
    step.arrays[product_] = block;
    const bool is_first = std::ranges::all_of(box.origin, [](std::int64_t at) { return at == 0; });
    if (is_first) return epilogue_->run(step);
    for (const TensorId total : totals_)
      step.arrays[total] = new_array(step.arrays[total].dtype, step.arrays[total].shape);
    epilogue_->run(step);
    for (const TensorId total : totals_) {
      const Array& part = step.arrays[total];
      runtime::ow_merge(frame.arrays.at(total).data, part.data,
                        static_cast<std::int64_t>(part.dtype),
                        static_cast<std::int64_t>(Combine::Add), count_of(part.shape), 1, 0);
    }
  }

  /// For the whole sizes, which the programs for boxes lack.
  Program declarations_;
  TensorId product_;
  std::vector<TensorId> totals_;
  Report::Product entry_;
  Side left_;
  Side right_;
  /// Gives what one box of the product adds to the totals.
  std::optional<Subprogram> epilogue_;
};

}  // namespace

Program link_products(Program program, const Compile& compile) {
  for (const Stage& stage : std::vector(program.stages)) {
    const auto* call = std::get_if<Extern>(&stage);
    const auto* matrices =
        call == nullptr ? nullptr : dynamic_cast<const MatrixCall*>(call->callee.get());
    if (matrices == nullptr) continue;
    const TensorId product = call->results.front();
    std::vector<TensorId> results = split_sums(program, product);
    const BlockedProduct routine(program, *matrices, product, results, compile);
    if (results.empty()) results = {product};
    for (const TensorId result : results) program.erase_stage_of(result);
    program.stages.emplace_back(
        call_routine(program, matrices->name, routine.operands(), results, call->span, routine));
    program = prune(std::move(program));
  }
  return program;
}

}  // namespace opwright
