#include "export/coverage.h"

#include <algorithm>
#include <deque>
#include <set>

#include "compile/pipeline.h"
#include "hosts/size_search.h"

namespace opwright {
namespace {

constexpr int kMostGeneralClasses = 16;
constexpr int kMostTrials = 256;
constexpr std::int64_t kEnormous = std::int64_t{1} << 30;

struct Trial {
  SymbolValues values;
  /// The condition of an earlier trial that these values break, if any.
  Expr broken;
};

Role role_of(const Program& program, const SymbolValues& witness) {
  std::vector<TensorId> tensors = program.inputs;
  append(tensors, program.results);
  for (const std::vector<std::int64_t>& shape : shapes_of(program, tensors, witness)) {
    if (std::ranges::any_of(shape, [](std::int64_t n) { return n == 0 || n > kEnormous; }))
      return Role::EmptyOrEnormous;
  }
  return Role::General;
}

bool have_same_results(const Program& a, const Program& b) {
  return std::ranges::equal(a.results, b.results, [&](TensorId i, TensorId j) {
    return a.tensors[i].dtype == b.tensors[j].dtype &&
           a.tensors[i].shape.size() == b.tensors[j].shape.size();
  });
}

class Explorer {
 public:
  Explorer(const Tracer& trace, const Header& header) : trace_(trace), header_(header) {
    for (const Symbol& symbol : symbols()) free_.push_back(symbol.variable);
  }

  void add_example(const SymbolValues& values) {
    Specialisation sizes(symbols(), values);
    const Program program = trace_(header_, sizes).program;
    if (!first_) first_ = program;
    if (!have_same_results(*first_, program)) {
      throw Error(ErrorKind::Type,
                  "the examples' results differ in number, dtype or rank; export them apart");
    }
    Path& path = path_of(program, sizes);
    SizeClass added{{prepare(program, sizes), sizes.conditions()}};
    added.typical = size_classes_of(added.prepared.program, values);
    add_class(path, std::move(added));
  }

  Coverage explore(const std::vector<SymbolValues>& examples) {
    for (const SymbolValues& values : examples) trials_.push_back({values});
    for (int i = 0; i < kMostTrials && general_ < kMostGeneralClasses && !trials_.empty(); ++i) {
      const Trial trial = std::move(trials_.front());
      trials_.pop_front();
      attempt(trial);
    }
    coverage_.has_gaps |= !trials_.empty();
    return std::move(coverage_);
  }

 private:
  const std::vector<Symbol>& symbols() const { return header_.program.symbols; }

  Path& path_of(const Program& program, const Specialisation& sizes) {
    const auto found = std::ranges::find(coverage_.paths, sizes.conditions(), &Path::conditions);
    if (found != coverage_.paths.end()) return *found;
    Path& path = coverage_.paths.emplace_back(Path{sizes.conditions()});
    const auto is_known = [&](const Expr& e) { return sizes.knows(e); };
    for (const Check& check : program.checks) {
      if (check.loops.empty() && std::ranges::all_of(expressions_of(check), is_known))
        path.checks.push_back(check);
    }
    for (const TensorId result : program.results) append(path.sizes, program.tensors[result].shape);
    return path;
  }

  static bool add_class(Path& path, SizeClass added) {
    const auto is_same = [&](const SizeClass& old) {
      return old.prepared.conditions == added.prepared.conditions;
    };
    if (std::ranges::any_of(path.classes, is_same)) return false;
    path.classes.push_back(std::move(added));
    return true;
  }

  /// Gives the error that the user's text or sizes cause, if any.
  static std::optional<Error> error_in(const std::function<void()>& step) {
    try {
      step();
      return std::nullopt;
    } catch (const Error& error) {
      if (error.kind() == ErrorKind::Internal) throw;
      return error;
    }
  }

  void attempt(const Trial& trial) {
    const SymbolValues& values = trial.values;
    Specialisation sizes(symbols(), values);
    for (const Expr& symbol : free_) sizes.leave_open(symbol);
    Program program;
    const std::optional<Error> error = error_in([&] { program = trace_(header_, sizes).program; });
    Path& path = path_of(program, sizes);
    if (error) {
      path.error = error;
      path.witness = values;
    } else if (!have_same_results(*first_, program)) {
      coverage_.has_gaps = true;
    } else {
      // What this raises is one of the path's checks.
      error_in([&] {
        general_ += add_class(
            path, {{prepare(program, sizes), sizes.conditions()}, role_of(program, values)});
      });
    }
    // A question about an exact value has more answers than two.
    coverage_.has_gaps |= trial.broken && !contains(sizes.conditions(), ~trial.broken);
    queue_alternatives(values, path, sizes.conditions());
  }

  /// Queues sizes that negate each condition in turn, and keep those before it.
  /// One path is finished before the next, and those nearest to an example come first.
  void queue_alternatives(const SymbolValues& values, const Path& path, const Exprs& conditions) {
    Exprs wanted;
    for (const Expr& condition : conditions) {
      const bool is_within_path = wanted.size() >= path.conditions.size();
      const auto is_passed = [&](const Check& check) { return condition == ~check.failure; };
      wanted.push_back(~condition);
      if (!(is_within_path && std::ranges::any_of(path.checks, is_passed)) && visit(wanted)) {
        if (const auto other = find_sizes(symbols(), free_, wanted, values))
          trials_.insert(is_within_path ? trials_.begin() : trials_.end(), {*other, condition});
      }
      wanted.back() = condition;
      visit(wanted);
    }
  }

  /// Whether these first answers are new.
  bool visit(const Exprs& conditions) {
    Fingerprint all;
    for (const Expr& condition : conditions) all.absorb(condition->fingerprint);
    return visited_.insert(all).second;
  }

  const Tracer& trace_;
  const Header& header_;
  /// Every symbol.
  Exprs free_;
  std::optional<Program> first_;
  Coverage coverage_;
  std::deque<Trial> trials_;
  std::set<Fingerprint> visited_;
  int general_ = 0;
};

}  // namespace

Coverage cover_sizes(const Tracer& trace, const Header& header,
                     const std::vector<SymbolValues>& examples) {
  Explorer explorer(trace, header);
  for (const SymbolValues& values : examples) explorer.add_example(values);
  return explorer.explore(examples);
}

}  // namespace opwright
