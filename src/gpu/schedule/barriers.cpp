#include "gpu/schedule/barriers.h"

#include <algorithm>
#include <set>

namespace opwright::gpu {
namespace {

using Tensors = std::set<TensorId>;

bool meet(const Tensors& a, const Tensors& b) {
  return std::ranges::any_of(a, [&](TensorId tensor) { return b.contains(tensor); });
}

struct Accesses {
  /// Homes.
  Tensors reads;
  Tensors writes;
  /// The results of the streamed jobs of the innermost loop, whose homes `writes` lacks.
  Tensors streams;

  void add(const Accesses& more) {
    reads.insert(more.reads.begin(), more.reads.end());
    writes.insert(more.writes.begin(), more.writes.end());
    streams.insert(more.streams.begin(), more.streams.end());
  }
};

class Barriers {
 public:
  explicit Barriers(const Recurrence& recurrence) : recurrence_(recurrence) {}

  /// Takes and gives the accesses since the last barrier.
  Accesses place(std::vector<Phase>& phases, Accesses pending) const {
    for (auto phase = phases.begin(); phase != phases.end(); ++phase) {
      if (std::holds_alternative<Barrier>(*phase)) pending = {};
      Accesses own = accesses_of(*phase);
      if (conflict(pending, own)) {
        phase = phases.emplace(phase, Barrier{}) + 1;
        pending = {};
      }
      if (auto* steps = std::get_if<StepLoop>(&*phase)) {
        // The second pass sees what one step leaves for the next.
        own = without_streams(place(steps->body, place(steps->body, {})));
        own.reads.merge(homes_of(tensors_read({steps->count})));
      }
      pending.add(own);
    }
    return pending;
  }

  bool overwrites(const Job& job) const {
    const Write& write = job.nest().writes[0];
    return (write.combine != Combine::Assign && !write.is_atomic) ||
           meet(homes_of(reads_of(job.nest())), homes_of({write.tensor}));
  }

 private:
  Tensors homes_of(const std::vector<TensorId>& tensors) const {
    Tensors homes;
    for (const TensorId tensor : tensors) {
      if (!recurrence_.registers.contains(tensor)) homes.insert(recurrence_.home_of(tensor));
    }
    return homes;
  }

  Accesses without_streams(Accesses all) const {
    for (const TensorId tensor : all.streams) all.writes.insert(recurrence_.home_of(tensor));
    all.streams.clear();
    return all;
  }

  Accesses accesses_of(const Phase& phase) const {
    return match(
        phase,
        [&](const Job& job) {
          const TensorId result = job.nest().writes[0].tensor;
          Accesses own{homes_of(reads_of(job.nest()))};
          if (job.is_streamed && !job.overwrites) {
            own.streams = {result};
          } else if (!job.is_shared_sum) {
            own.writes = homes_of({result});
          }
          return own;
        },
        [](const Barrier&) { return Accesses{}; },
        [&](const StepLoop& steps) {
          Accesses all{homes_of(tensors_read({steps.count}))};
          for (const Phase& inner : steps.body) all.add(accesses_of(inner));
          return without_streams(std::move(all));
        });
  }

  bool conflict(Accesses earlier, Accesses later) const {
    for (const TensorId tensor : later.streams) earlier.streams.erase(tensor);
    earlier = without_streams(std::move(earlier));
    later = without_streams(std::move(later));
    return meet(earlier.writes, later.reads) || meet(earlier.writes, later.writes) ||
           meet(earlier.reads, later.writes);
  }

  const Recurrence& recurrence_;
};

}  // namespace

void place_barriers(Recurrence& recurrence) {
  const Barriers barriers(recurrence);
  for_each_job(recurrence.phases, [&](Job& job) { job.overwrites = barriers.overwrites(job); });
  barriers.place(recurrence.phases, {});
}

}  // namespace opwright::gpu
