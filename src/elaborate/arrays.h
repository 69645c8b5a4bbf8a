#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "elaborate/fission.h"
#include "elaborate/number.h"

namespace opwright::elaboration {

/// What an array holds at one moment: its element, in terms of the shared axes.
struct Field {
  Exprs shape;
  Number element;
};

/// Ties a sort's result to its Sort stage, which ranks only as many elements as are read.
struct Ranking {
  TensorId order = -1;
  std::size_t axis = 0;
  Expr full_length;
};

struct Growth;

/// What NumPy would allocate. Nothing is computed for it until something is stored in it, and each
/// store then defines a new version.
struct Buffer {
  std::string name;
  Field field;
  /// Where it was made. Its tensors have a leading axis for each of these that is parallel.
  Loops loops;
  Exprs conditions;
  /// Why it takes no stores, if it does not.
  std::string read_only;
  /// Whether it is memory that the op does not own, such as an input. It is read-only too.
  bool is_constant = false;
  /// Whether NumPy has a scalar for it, which `+=` leaves alone: arithmetic of rank 0 gives one.
  bool is_scalar = false;

  /// The tensor that the current version is a load of, if it is one.
  TensorId tensor = -1;
  /// The last store's stage, while nothing has read it: the next store may join it.
  std::optional<std::size_t> open_stage;
  /// Those in the loops that are still open.
  std::vector<Access> accesses;

  /// The shape of its tensors, once it has had one.
  std::optional<Exprs> held_shape;

  ArraySite site;
  /// How many of the open scans it was made within, or is carried by.
  std::size_t scans = 0;
  bool is_carried = false;
  /// If it stands for what a parallel loop's earlier iterations left in a name, that loop's
  /// variable.
  Expr stands_in_for;

  /// By the builder's clock.
  std::size_t made = 0;
  std::size_t last_read = 0;
  std::size_t last_store = 0;
  /// Those that NumPy may or may not share its memory with. A store makes them unreadable.
  std::vector<std::weak_ptr<Buffer>> possible_aliases;
  bool is_unreadable = false;

  std::optional<Ranking> ranking;
  /// Stands for a Python list of run-time length.
  bool is_list = false;
  /// Set if that length changes. See `growing_lists.h`.
  std::shared_ptr<Growth> growth;
};

/// An array value of the language. Views of one buffer see each other's stores.
struct View {
  std::shared_ptr<Buffer> buffer;
  Exprs shape;
  /// The buffer's index, in terms of the shared axes.
  Exprs index;
  /// Whether NumPy's `reshape` of it is sure to be a view.
  bool contiguous = true;
  /// Whether arrays of indices chose it, so that it may name an element twice.
  bool is_gathered = false;

  std::size_t rank() const { return shape.size(); }
  Type type() const { return buffer->field.element.type; }
  /// The view whose element at the shared axes is this one's at `at`.
  View mapped(Exprs new_shape, const Exprs& at) const;
  bool operator==(const View& other) const {
    return buffer == other.buffer && shape == other.shape && index == other.index;
  }
};

View view_of_tensor(const Builder& builder, TensorId tensor);
View new_array(Builder& builder, Field field);
/// A copy of what NumPy may or may not have copied. Neither it nor `sources` take stores from now
/// on, so that the difference cannot show.
View ambiguous_copy(Builder& builder, Field field, const std::vector<View>& sources,
                    const std::string& why);

/// A copy that stands for whichever of `choices` a condition picks. It takes stores if they all do.
View chosen_copy(Builder& builder, Field field, const std::vector<View>& choices);

/// Refuses a change that Python might skip, to an array or a list that was made at this time.
void require_unskipped(const Builder& builder, std::size_t made);

/// For an array that may or may not have seen a store. It refuses a read that an open loop repeats.
void make_unreadable(Builder& builder, Buffer& buffer);

Field read_array(Builder& builder, const View& view);
/// `view (combine)= value`, where `value` has the view's shape.
void store(Builder& builder, const View& view, Combine combine, const Number& value);

/// Makes sure that the current version is a tensor, of the dtype that a scan would carry.
TensorId settle(Builder& builder, Buffer& buffer);
void set_version(const Builder& builder, Buffer& buffer, TensorId tensor);
/// Starts the stage of a buffer's next version, which holds what the current one does.
Compute next_version(Builder& builder, Buffer& buffer, Combine combine);
/// The index of this iteration in what is made within `loops`.
Exprs leading_index(const Builder& builder, const Loops& loops);

/// A field's storage within some loops: a leading axis for each parallel one, and then its own.
struct Storage {
  Exprs shape;
  /// The field's element, in terms of the storage's axes.
  Expr init;
};
Storage storage_for(Builder& builder, const Field& field, const Loops& loops,
                    const Exprs& conditions);

/// The `init` alone, within the parallel loops `rows`.
Expr stored_element(const Builder& builder, const Field& field, const Loops& rows);

/// Computes a field into a new tensor, which has a leading axis for each open parallel loop.
TensorId materialise(Builder& builder, const Field& field, DType dtype, std::string name);
/// An element of such a tensor, in this iteration of the open loops.
Expr load_in_iteration(const Builder& builder, TensorId tensor, const Exprs& index);

}  // namespace opwright::elaboration
