#include "gpu/schedule/fusion.h"

#include <algorithm>
#include <map>
#include <set>

#include "analysis/access.h"
#include "analysis/estimate.h"
#include "analysis/variables.h"
#include "gpu/schedule/loop_tree.h"
#include "gpu/schedule/parts.h"
#include "gpu/schedule/tiling.h"
#include "gpu/schedule/unify.h"
#include "ir/traverse.h"

namespace opwright::gpu {
namespace {

// Triton takes long over a large kernel, and gives all of it the registers of its worst part.
constexpr std::size_t kMostNests = 16;
constexpr std::size_t kMostGroups = 8;
/// A nest this much smaller than the largest of its group may walk through memory in any order.
constexpr double kLightNest = 16;

/// A product counts by its results, as tensor cores make light of the rest.
double largest_nest(const Group& group) {
  double most = 0;
  for (const Nest& nest : group.nests)
    most = std::max(most, estimate(nest.product ? nest.kept : nest.loops()));
  return most;
}

/// Whether two sets of nests make one load that uses all the loops of a nest of each.
bool share_a_stream(const std::vector<Nest>& a, const std::vector<Nest>& b) {
  const auto streams = [](const std::vector<Nest>& nests) {
    Exprs found;
    for (const Nest& nest : nests) {
      for (const Expr& load : loads_in(expressions_of(nest))) {
        if (estimate(loops_used(nest.loops(), load)) * kLightNest > estimate(nest.loops()))
          found.push_back(load);
      }
    }
    return found;
  };
  return !common(streams(a), streams(b)).empty();
}

using Work = std::variant<Group, Sort, LibraryProduct, Kernel>;

/// Tasks that run together. All but a group are a single task.
struct Node {
  /// Ascending. Empty once it has joined another.
  std::vector<int> tasks;
  Work work;
};

class Fuser {
 public:
  explicit Fuser(Context& context) : context_(context) {}

  void add(Task task) {
    match(
        task,
        [&](Nest& nest) {
          const std::optional<Nest> merge = split_reduction(context_, alone(nest), nest);
          for (int node = append(task, alone(nest)); node >= 0;) node = join_any(node);
          if (merge) add(*merge);
        },
        [&](Sort& sort) { append(task, sort); }, [&](LibraryProduct& call) { append(task, call); },
        [&](std::shared_ptr<const Recurrence>& scan) { append(task, Kernel{{}, scan}); });
  }

  std::vector<Step> steps() && {
    std::map<int, std::vector<int>> waves;
    for (int node = 0; node < std::ssize(nodes_); ++node) {
      if (nodes_[node].tasks.empty()) continue;
      waves[depth_of(node)].push_back(node);
      if (Group* group = std::get_if<Group>(&nodes_[node].work)) keep_in_registers(node, *group);
    }
    std::vector<Step> steps;
    for (const auto& [depth, members] : waves) {
      std::optional<std::size_t> shared;
      for (const int node : members) {
        match(
            nodes_[node].work,
            [&](const Group& group) {
              if (has_product(group)) {
                steps.emplace_back(Kernel{{group}});
                return;
              }
              if (!shared || std::get<Kernel>(steps[*shared]).groups.size() == kMostGroups) {
                shared = steps.size();
                steps.emplace_back(Kernel{});
              }
              std::get<Kernel>(steps[*shared]).groups.push_back(group);
            },
            [&](const auto& call) { steps.emplace_back(call); });
      }
    }
    return steps;
  }

 private:
  std::optional<Group> group_of(std::vector<Nest> nests) const {
    std::optional<Scope> tree = loop_tree_of(context_, nests);
    if (!tree) return std::nullopt;
    Group group{std::move(nests), std::move(*tree)};
    if (!choose_tiles(context_, group) || !spread_scopes(context_, group)) return std::nullopt;
    return group;
  }

  Group alone(const Nest& nest) const {
    std::optional<Group> group = group_of({nest});
    if (!group) internal_error("a nest has no schedule");
    return std::move(*group);
  }

  /// Gives the task a node of its own, which has the same number.
  int append(const Task& task, Work work) {
    const int index = static_cast<int>(owners_.size());
    std::set<int>& needs = needs_.emplace_back();
    for (const TensorId tensor : reads_.emplace_back(reads_of(task)))
      needs.insert(writers_[tensor].begin(), writers_[tensor].end());
    for (const TensorId tensor : writes_of(task)) {
      needs.insert(writers_[tensor].begin(), writers_[tensor].end());
      writers_[tensor].insert(index);
    }
    needs.erase(index);
    owners_.push_back(index);
    nodes_.push_back({{index}, std::move(work)});
    return index;
  }

  std::set<int> sources_of(int node) const {
    std::set<int> sources;
    for (const int task : nodes_[node].tasks) {
      for (const int need : needs_[task]) sources.insert(owners_[need]);
    }
    sources.erase(node);
    return sources;
  }

  /// The launches that must come before a node's.
  int depth_of(int node) const {
    if (const auto found = depths_.find(node); found != depths_.end()) return found->second;
    int depth = 0;
    for (const int source : sources_of(node)) depth = std::max(depth, depth_of(source) + 1);
    return depths_[node] = depth;
  }

  /// Whether `node` waits for `other` by way of a third.
  bool is_far_behind(int node, int other) const {
    std::set<int> seen = sources_of(node);
    seen.erase(other);
    for (std::vector<int> open(seen.begin(), seen.end()); !open.empty();) {
      const std::set<int> sources = sources_of(open.back());
      open.pop_back();
      if (sources.contains(other)) return true;
      for (const int source : sources) {
        if (seen.insert(source).second) open.push_back(source);
      }
    }
    return false;
  }

  /// Joins a node to one that it reads, the latest first, or else to a sibling. Gives that, or -1.
  int join_any(int node) {
    const std::set<int> sources = sources_of(node);
    std::vector<int> candidates(sources.rbegin(), sources.rend());
    std::ranges::stable_sort(candidates, std::greater(),
                             [&](int other) { return depth_of(other); });
    for (int other = static_cast<int>(nodes_.size()) - 1; other >= 0; --other) {
      if (other != node && !nodes_[other].tasks.empty() && depth_of(other) == depth_of(node) &&
          read_the_same(node, other))
        candidates.push_back(other);
    }
    for (const int other : candidates) {
      if (!is_far_behind(node, other) && join(node, other, sources.contains(other))) return other;
    }
    return -1;
  }

  bool read_the_same(int node, int other) const {
    return std::ranges::any_of(nodes_[node].tasks, [&](int a) {
      return std::ranges::any_of(nodes_[other].tasks, [&](int b) {
        return std::ranges::find_first_of(reads_[a], reads_[b]) != reads_[a].end();
      });
    });
  }

  bool join(int node, int other, bool is_source) {
    const Group* later = std::get_if<Group>(&nodes_[node].work);
    const Group* earlier = std::get_if<Group>(&nodes_[other].work);
    if (earlier == nullptr || later->nests.size() + earlier->nests.size() > kMostNests ||
        (has_product(*later) && has_product(*earlier)))
      return false;
    const std::vector<Nest> renamed = unified(context_.program, earlier->nests, later->nests);
    if (!is_source && !share_a_stream(earlier->nests, renamed)) return false;

    std::map<int, const Nest*> ordered;
    for (std::size_t k = 0; k < renamed.size(); ++k) ordered[nodes_[node].tasks[k]] = &renamed[k];
    for (std::size_t k = 0; k < earlier->nests.size(); ++k)
      ordered[nodes_[other].tasks[k]] = &earlier->nests[k];
    Node both;
    std::vector<Nest> nests;
    for (const auto& [task, nest] : ordered) {
      both.tasks.push_back(task);
      nests.push_back(*nest);
    }
    std::optional<Group> group = group_of(std::move(nests));
    if (!group || !is_no_worse(*group, *earlier, *later, renamed, is_source)) return false;
    both.work = std::move(*group);
    for (const int task : both.tasks) owners_[task] = other;
    nodes_[other] = std::move(both);
    nodes_[node] = {};
    depths_.clear();
    return true;
  }

  /// Whether a joint group has the programs that it needs, and lanes where its large nests had
  /// them.
  bool is_no_worse(const Group& joint, const Group& earlier, const Group& later,
                   const std::vector<Nest>& renamed, bool is_source) const {
    const std::size_t grid = joint.root.loops.size();
    if ((grid < earlier.root.loops.size() || grid < later.root.loops.size()) &&
        (!is_source || !is_parallel_enough(context_, joint)))
      return false;
    // What reads a product gains more from registers than any order of memory could give it.
    if (is_source && has_product(earlier)) return true;
    Substitution rename;
    for (std::size_t k = 0; k < renamed.size(); ++k) {
      const Exprs now = variables_of(renamed[k].loops());
      const Exprs before = variables_of(later.nests[k].loops());
      for (std::size_t i = 0; i < now.size(); ++i) rename.add(before[i], now[i]);
    }
    const auto keeps_lanes = [&](const Group& part) {
      const auto has_lanes = [](const Axis& axis) { return axis.dimension == Dimension::Lanes; };
      const auto is_blocked = [](const Axis& axis) { return axis.dimension != Dimension::None; };
      return has_product(part) || largest_nest(part) * kLightNest <= largest_nest(joint) ||
             is_subset(rename(walkers_in(part.root, has_lanes)),
                       walkers_in(joint.root, is_blocked));
    };
    return keeps_lanes(earlier) && keeps_lanes(later);
  }

  /// Drops the stores of temporaries that nothing outside the group reads.
  void keep_in_registers(int node, Group& group) const {
    for (Nest& nest : group.nests) {
      for (Write& write : nest.writes) {
        bool is_read_within = false;
        bool is_needed = context_.program.is_result(write.tensor);
        for (int task = 0; task < std::ssize(reads_); ++task) {
          if (!contains(reads_[task], write.tensor)) continue;
          const bool is_writer = writers_.at(write.tensor).contains(task);
          (owners_[task] == node && !is_writer ? is_read_within : is_needed) = true;
        }
        write.reaches_memory = is_needed || !is_read_within;
      }
    }
  }

  Context& context_;
  std::vector<Node> nodes_;
  /// By task: its node, the tasks that it follows, and the tensors that it reads.
  std::vector<int> owners_;
  std::vector<std::set<int>> needs_;
  std::vector<std::vector<TensorId>> reads_;
  std::map<TensorId, std::set<int>> writers_;
  mutable std::map<int, int> depths_;
};

}  // namespace

std::vector<Step> fuse(Context& context, std::vector<Task> tasks) {
  Fuser fuser(context);
  for (Task& task : tasks) fuser.add(std::move(task));
  return std::move(fuser).steps();
}

}  // namespace opwright::gpu
