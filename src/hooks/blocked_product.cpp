#include "hooks/blocked_product.h"

#include <algorithm>
#include <initializer_list>
#include <set>
#include <utility>

#include "arrays/views.h"
#include "hooks/box_programs.h"
#include "hooks/extern_products.h"
#include "hooks/skipped_terms.h"
#include "ir/evaluate.h"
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
Box joined(std::initializer_list<Box> boxes) {
  Box all;
  for (const Box& box : boxes) {
    all.origin.insert(all.origin.end(), box.origin.begin(), box.origin.end());
    all.extent.insert(all.extent.end(), box.extent.begin(), box.extent.end());
  }
  return all;
}

/// The frame of a program for that box.
Frame within(Frame frame, const Box& box) {
  for (std::size_t i = 0; i < box.origin.size(); ++i)
    frame.symbols.insert(frame.symbols.end(), {{box.origin[i]}, {box.extent[i]}});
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

/// An operand's axes in its three groups.
struct Groups {
  Groups(const MatrixOperand& operand, Sizes shape)
      : batch(shape.first(operand.batch_axes)),
        free(shape.subspan(operand.first_free(), operand.free_axes)),
        inner(shape.subspan(operand.first_inner(), operand.inner_axes)) {}

  Sizes batch;
  Sizes free;
  Sizes inner;
};

/// One entry of a block's batch, with the free axis first, if it is laid out as BLAS takes a
/// matrix: by rows or by columns.
std::optional<Array> matrix_in(const Array& block, const MatrixOperand& operand,
                               std::int64_t entry) {
  const auto down = merged_stride(block, operand.first_free(), operand.free_axes);
  const auto across = merged_stride(block, operand.first_inner(), operand.inner_axes);
  if (!down || !across) return std::nullopt;
  const Groups groups(operand, block.shape);
  const std::int64_t rows = count_of(groups.free);
  const std::int64_t columns = count_of(groups.inner);
  const std::int64_t bytes = bytes_of(block.dtype);
  Array matrix{block.data, block.dtype, {rows, columns}, {*down, *across}, block.owner};
  if (columns == 1) matrix.strides[1] = bytes;
  if (rows == 1) matrix.strides[0] = matrix.strides[1] == bytes ? columns * bytes : bytes;
  const bool by_rows = matrix.strides[1] == bytes && matrix.strides[0] >= columns * bytes;
  const bool by_columns = matrix.strides[0] == bytes && matrix.strides[1] >= rows * bytes;
  if (!by_rows && !by_columns) return std::nullopt;
  for (std::size_t axis = operand.batch_axes; axis-- > 0; entry /= block.shape[axis]) {
    matrix.data =
        static_cast<std::byte*>(matrix.data) + (entry % block.shape[axis] * block.strides[axis]);
  }
  return matrix;
}

/// An operand, with programs for a box of its batch and free axes.
struct Side {
  Side(const Program& program, const MatrixOperand& form, const Compile& compile)
      : operand(form), values(boxed(program, form.tensor), compile) {
    if (form.mask) mask.emplace(boxed(program, *form.mask), compile);
  }

  Program boxed(const Program& program, TensorId tensor) const {
    std::vector<std::size_t> axes;
    for (std::size_t i = 0; i < operand.batch_axes; ++i) axes.push_back(i);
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
  Block(const Side& side, Frame frame) : side_(side), frame_(std::move(frame)) {
    const std::optional<Array> view = side.values.view(frame_);
    values_ = view && matrix_in(*view, side.operand, 0) ? *view : side.values.compute(frame_);
  }

  SkippingMatrix entry(std::int64_t number) {
    SkippingMatrix skipping{matrix(values_, number), side_.operand.skips_zeros};
    if (!side_.mask) return skipping;
    skipping.mask = [this, number, &program = *side_.mask] {
      if (!mask_) mask_ = program.compute(frame_);
      return matrix(*mask_, number);
    };
    return skipping;
  }

 private:
  Array matrix(const Array& block, std::int64_t number) const {
    std::optional<Array> found = matrix_in(block, side_.operand, number);
    if (!found) internal_error("a block is no matrix");
    return *std::move(found);
  }

  const Side& side_;
  Frame frame_;
  Array values_;
  std::optional<Array> mask_;
};

struct Blocking {
  /// A block may have `room` elements. The right operand is made from `sources` of them.
  Blocking(const Groups& left, const Groups& right, std::int64_t room, std::int64_t sources) {
    if (count_of(left.batch) == 0 || count_of(left.free) == 0 || count_of(right.free) == 0) return;
    // The right operand stays whole unless it outgrows what it is made from, as patches do. A block
    // of rows may be as large as it, or the function would spend its time reading it again.
    const std::int64_t inner = std::max<std::int64_t>(count_of(left.inner), 1);
    columns = boxes_of(right.free, std::max(room, 2 * sources) / inner);
    const std::int64_t width = columns.front().count;
    rows = boxes_of(left.free, std::max(room, width * inner) / std::max(inner, width));
    const std::int64_t height = rows.front().count;
    const std::int64_t largest = std::max({height * inner, inner * width, height * width});
    batches = boxes_of(left.batch, rows.size() == 1 && columns.size() == 1 ? room / largest : 1);
  }

  std::size_t count() const { return batches.size() * rows.size() * columns.size(); }

  std::vector<Box> batches;
  std::vector<Box> rows;
  std::vector<Box> columns;
};

/// The stages that scatter or sum a product.
struct Epilogue {
  /// Adds a box of the product to `starts`, and has a result for each.
  Subprogram add;
  std::vector<TensorId> starts;
};

/// Leaves in the program only the starts of the stages of `sums`.
Epilogue split_epilogue(Program& program, TensorId product, const std::vector<TensorId>& sums,
                        const Compile& compile) {
  std::vector<TensorId> starts;
  for (const TensorId sum : sums) {
    const Tensor tensor = program.tensors[sum];
    const Compute stage = *program.compute_of(sum);
    starts.push_back(program.define(tensor.name, tensor.dtype, tensor.shape, stage.axes, stage.init,
                                    stage.span));
    program.compute_of(sum)->init = program.load(starts.back(), stage.axes);
  }
  Epilogue epilogue{{read_box(outline_stages(program, sums), product), compile}, starts};
  for (const TensorId sum : sums) program.erase_stage_of(sum);
  return epilogue;
}

/// Where the blocks of one run go: into the product, or through its epilogue.
class Destination {
 public:
  Destination(Frame frame, TensorId product, const std::optional<Epilogue>& epilogue,
              std::size_t blocks)
      : frame_(std::move(frame)), product_(product), epilogue_(epilogue) {
    // A kernel's results may not overlap its inputs. So each sum alternates between its own memory
    // and a spare, and begins so as to end in its own.
    for (std::size_t i = 0; epilogue && i < epilogue->starts.size(); ++i) {
      Array& sum = frame_.arrays.at(epilogue->add.program().results[i]);
      if (blocks == 0) copy_elements(frame_.arrays.at(epilogue->starts[i]), sum);
      spares_.push_back(blocks > 1 ? new_array(sum.dtype, sum.shape) : Array{});
      if (blocks % 2 == 0) std::swap(sum, spares_.back());
    }
  }

  /// Row-major memory for a block: its place in the product, if that will do. Python may hold on to
  /// it, in a traceback, and a host's buffer may not last.
  Array memory_for(const Box& box, DType dtype) const {
    if (epilogue_) return new_array(dtype, box.extent);
    const Array place = sliced(frame_.arrays.at(product_), box);
    return place.owner && is_row_major(place) ? place : new_array(dtype, box.extent);
  }

  void take(const Array& block, const Box& box) {
    if (!epilogue_) {
      const Array place = sliced(frame_.arrays.at(product_), box);
      if (place.data != block.data) copy_elements(block, place);
      return;
    }
    Frame step = within(frame_, box);
    step.arrays[product_] = block;
    epilogue_->add.run(step);
    for (std::size_t i = 0; i < spares_.size(); ++i) {
      Array& sum = frame_.arrays.at(epilogue_->add.program().results[i]);
      frame_.arrays[epilogue_->starts[i]] = sum;
      std::swap(sum, spares_[i]);
    }
  }

 private:
  Frame frame_;
  TensorId product_;
  const std::optional<Epilogue>& epilogue_;
  std::vector<Array> spares_;
};

class BlockedProduct {
 public:
  BlockedProduct(Program& program, TensorId product, const MatrixCall& call, const Compile& compile)
      : declarations_{.symbols = program.symbols, .tensors = program.tensors},
        product_(product),
        entry_(call.entry),
        left_(program, call.left, compile),
        right_(program, call.right, compile) {
    if (const std::vector<TensorId> sums = sums_of(program, product); !sums.empty())
      epilogue_ = split_epilogue(program, product, sums, compile);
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
    if (epilogue_) add(epilogue_->add);
    all.erase(product_);
    return {all.begin(), all.end()};
  }

  std::vector<TensorId> results() const {
    return epilogue_ ? epilogue_->add.program().results : std::vector{product_};
  }

  void operator()(const Frame& frame) const {
    const Hook& innermost = frame.hooks.innermost_matmul();
    const auto& hook = std::get<MatmulHook>(innermost);
    const Hooks others = frame.hooks.without(innermost);
    const Shapes shapes = shapes_of(
        declarations_, std::vector{left_.operand.tensor, right_.operand.tensor}, frame.symbols);
    const Groups left(left_.operand, shapes[0]);
    const Groups right(right_.operand, shapes[1]);
    Report::Product entry = entry_;
    entry.batch = count_of(left.batch);
    entry.rows = count_of(left.free);
    entry.inner = count_of(left.inner);
    entry.columns = count_of(right.free);

    run(frame, choose_blocking(frame, left, right), entry.inner > 0,
        [&](const Array& a, const Array& b, const Array& c) { hook.multiply(a, b, c, others); });

    if (!hook.report || std::min({entry.batch, entry.rows, entry.inner, entry.columns}) == 0)
      return;
    if (!hook.label.empty()) entry.op = hook.label;
    entry.is_backward |= hook.is_backward;
    hook.report->add(entry);
  }

 private:
  DType dtype() const { return declarations_.tensors[product_].dtype; }

  Blocking choose_blocking(const Frame& frame, const Groups& left, const Groups& right) const {
    const auto elements = [&](TensorId tensor) { return count_of(frame.arrays.at(tensor).shape); };
    // Each block costs a pass over the sums, so it may be as large as they are.
    std::int64_t room = kBlockBytes / bytes_of(dtype());
    if (epilogue_) {
      for (const TensorId start : epilogue_->starts) room = std::max(room, elements(start));
    }
    std::int64_t sources = 0;
    for (const TensorId input : right_.values.program().inputs) sources += elements(input);
    return {left, right, room, sources};
  }

  void run(const Frame& frame, const Blocking& blocking, bool has_terms,
           const Multiply& multiply) const {
    Destination destination(frame, product_, epilogue_, blocking.count());
    for (const Box& batch : blocking.batches) {
      for (const Box& columns : blocking.columns) {
        std::optional<Block> b;
        if (has_terms) b.emplace(right_, within(frame, joined({batch, columns})));
        for (const Box& rows : blocking.rows) {
          throw_if_interrupted();
          const Box box = joined({batch, rows, columns});
          const Array c = destination.memory_for(box, dtype());
          if (b) {
            Block a(left_, within(frame, joined({batch, rows})));
            Array matrix = dense_array(c.owner, c.dtype, {rows.count, columns.count});
            for (std::int64_t i = 0; i < batch.count; ++i) {
              matrix.data =
                  static_cast<std::byte*>(c.data) + (i * dense_bytes(c.dtype, matrix.shape));
              multiply_skipping(multiply, a.entry(i), b->entry(i), matrix);
            }
          } else {
            fill_with_zeros(c);
          }
          destination.take(c, box);
        }
      }
    }
  }

  /// For the whole sizes, which the programs for boxes lack.
  Program declarations_;
  TensorId product_;
  Report::Product entry_;
  Side left_;
  Side right_;
  std::optional<Epilogue> epilogue_;
};

}  // namespace

Program link_products(Program program, const Compile& compile) {
  for (const Stage& stage : std::vector(program.stages)) {
    const auto* call = std::get_if<Extern>(&stage);
    const auto* matrices =
        call == nullptr ? nullptr : dynamic_cast<const MatrixCall*>(call->callee.get());
    if (matrices == nullptr) continue;
    const TensorId product = call->results.front();
    const BlockedProduct routine(program, product, *matrices, compile);
    program.erase_stage_of(product);
    program.stages.emplace_back(
        call_routine(matrices->name, routine.operands(), routine.results(), call->span, routine));
    program = prune(std::move(program));
  }
  return program;
}

}  // namespace opwright
