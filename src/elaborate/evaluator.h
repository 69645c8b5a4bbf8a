#pragma once

#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "elaborate/context.h"
#include "elaborate/exit.h"
#include "elaborate/folds.h"
#include "elaborate/names.h"

namespace opwright::elaboration {

struct Arguments {
  Values positional;
  std::vector<std::pair<std::string, Value>> keywords;
};

/// What takes the items of an iterable.
struct Consumer {
  /// Identifies the loop to the plan.
  const Span* site = nullptr;
  /// What the items are assigned to, if anything: it names the loops' variables.
  const syntax::Tree* target = nullptr;
  /// A constant count up to this is unrolled, whatever the plan says.
  std::int64_t unroll_up_to = 1;
  /// Takes an item, with the filters that it has passed. They are among the conditions already.
  std::function<void(const Value&, const Expr&)> item;
  /// Runs what gives the items of one iteration of a loop, which is open.
  std::function<void(const Loop&, const LoopSite&, const std::function<void()>&)> loop;
  Expr guard = boolean(true);
  /// More than one for a grid.
  std::size_t axes = 1;
};

/// Runs a text as CPython would, but on symbols: it does at once what is known at compile time, and
/// leaves the rest to the program that it builds. A loop's body runs once, on a variable, and both
/// sides of a run-time condition run, each under its condition.
class Evaluator {
 public:
  explicit Evaluator(Context& shared) : context(shared) {}

  Context& context;

  // modules.cpp
  Frame* run_module(const syntax::Tree& module, bool in_library);
  Value evaluate_in(Frame* frame, const syntax::Tree& expression);

  // calls.cpp
  Value call(const Value& callee, Arguments arguments);
  /// `values` has one for each parameter.
  Value apply(const Function& function, const Values& values);

  // iteration.cpp
  /// `key` is a function or absent.
  Yields collect(const Value& iterable, std::int64_t unroll_up_to, const Value& key = {});
  /// The items of an iterable whose length has to be fixed.
  Values spell_out(const Value& iterable);
  /// An iterable that `length_of` and `item_at` take.
  Value indexable(const Value& iterable);
  Value iterator(Iterator::Kind kind, Values parts);

 private:
  using Tree = syntax::Tree;
  using Action = std::function<void()>;
  using Step = std::function<Exit()>;

  // expressions.cpp
  Override<Place> at(const Tree& tree);
  Value evaluate(const Tree& tree);
  /// The result may be Unusable.
  Value evaluate_loosely(const Tree& tree);
  Values evaluate_items(std::span<const Tree> items);
  Value look_up(const std::string& name);
  void refuse_call_of_property(const Tree& callee);
  Value format(const Tree& tree);
  Value slice(const Tree& tree);
  Value compare(const Tree& tree, const Value& left, std::size_t link, Values* operands);
  Value attribute(const Value& object, const Tree& tree);
  Value subscript(const Value& object, const Value& index, const Tree& tree);
  /// `tree` as a condition.
  Expr test(const Tree& tree);
  /// Runs an action under a condition. False if that is sure to raise.
  bool under(const Expr& condition, const Action& action);
  Value either(const Expr& condition, const std::function<Value()>& then,
               const std::function<Value()>& otherwise);

  // statements.cpp
  Exit run(const Tree& statement);
  Exit dispatch(const Tree& statement);
  Exit branch(const Expr& condition, const Step& then, const Step& otherwise);
  /// Runs `next` where `first` goes on.
  Exit after(Exit first, const Step& next);
  void run_assert(const Tree& condition, const Tree& message);
  [[noreturn]] void run_raise(const Tree& statement);

  // assignments.cpp
  void run_assign(const Tree& statement);
  void run_augment(const Tree& statement);
  bool run_as_accumulation(const Tree& target, const Tree& value);
  bool run_as_extremum(const Tree& statement);
  void assign(const Tree& target, const Value& value);
  void unpack(const Tree& targets, const Value& value);
  Value evaluate_term(const View& place, const Tree& term);
  View place_of(const View& array, const Tree& target);

  // masks.cpp
  /// An index into `array`, with arrays of integers for its masks and its lists.
  Value without_masks(const View& array, const Value& index, const std::string& name);
  Values indices_of(const View& mask);

  // loops.cpp
  Exit run_for(const Tree& statement);
  Exit run_while(const Tree& statement);
  /// Nothing, if the loop is to be a scan.
  std::optional<Exit> run_unrolled_while(const Tree& statement);
  Exit run_iteration(const Tree& body);
  /// Takes the `break`s of a loop's iterations, and runs its `else` where there was none.
  Exit finish_loop(Exit iterations, const Tree& otherwise);
  /// Gives the variables the values that they had at a jump, where it was taken.
  void land(Jump jump, const Expr& goes_on);
  const Effects& effects(const Tree& statement);

  // iteration.cpp
  Value generator(const Tree& tree);
  void consume(const Value& iterable);
  void for_each(const Value& iterable, const Consumer& consumer);
  void for_each_of_axis(const Value& iterable, const Consumer& consumer, std::size_t axis,
                        const std::function<void(const Value&)>& body);
  void for_each_of_grid(const Values& axes, const Consumer& consumer, Values& index);
  void for_each_generated(const Iterator& generator, Frame* frame, std::size_t clause,
                          const Consumer& consumer);

  // calls.cpp
  Value define(const Tree& tree);
  Value call(const Tree& tree);
  Arguments arguments_of(const Tree& call);
  Values bind(const Function& function, Arguments arguments);
  Value inline_call(const Function& function, const Values& values);

  // modules.cpp
  void run_import(const Tree& statement);
  void import_all(const std::string& module);
  Frame* library_frame(const std::string& module);
  std::optional<Value> member_of(const std::string& module, const std::string& name);
  Value imported(const std::string& module, const std::string& name);
  /// `module` is `numpy` or starts with it.
  std::optional<Value> member_of_numpy(const std::string& module, const std::string& name);

  Frame* frame_ = nullptr;
  /// The iterations of the sequential loops that are being unrolled for being short.
  std::int64_t short_iterations_ = 1;
  std::vector<const Tree*> running_;
  /// The ops whose own gradients are being elaborated.
  std::vector<const Function*> differentiating_;
  std::map<std::string, Frame*> libraries_;
  std::map<const Tree*, Effects> effects_;
};

}  // namespace opwright::elaboration
