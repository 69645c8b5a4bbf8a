#include "elaborate/scan_aliases.h"

#include <algorithm>
#include <set>

namespace opwright::elaboration {
namespace {

using Buffers = std::set<std::shared_ptr<Buffer>>;

bool is_whole(const View& view) {
  return view.shape == view.buffer->field.shape && view.index == axes(view.rank());
}

/// All that a name may be bound to when an iteration begins: stand-ins, and arrays of any age.
Buffers sources_of(const std::vector<Rebinding>& names, const Rebinding& start) {
  Buffers sources = {start.stand_in.buffer};
  for (std::size_t before = 0; std::exchange(before, sources.size()) != sources.size();) {
    for (const Rebinding& name : names) {
      if (!sources.contains(name.stand_in.buffer)) continue;
      if (name.before) sources.insert(name.before->buffer);
      for (const std::optional<View>& last : name.lasts) {
        if (last) sources.insert(last->buffer);
      }
    }
  }
  return sources;
}

/// Whether two names are bound to one array before the loop, or at the end of an iteration.
bool meet(const Rebinding& a, const Rebinding& b) {
  const auto share = [](const std::optional<View>& x, const std::optional<View>& y) {
    return x && y && x->buffer == y->buffer;
  };
  bool found = share(a.before, b.before);
  for (std::size_t k = 0; k < a.lasts.size(); ++k) found = found || share(a.lasts[k], b.lasts[k]);
  return found;
}

/// The stand-ins that are stored to, and all that these may be.
Buffers stored_sources(const std::vector<Rebinding>& names) {
  Buffers stored;
  for (const Rebinding& name : names) {
    if (name.stand_in.buffer->last_store > 0) stored.merge(sources_of(names, name));
  }
  return stored;
}

bool is_older(const Builder& builder, const Buffer& buffer) {
  return buffer.loops.size() < builder.loops.size();
}

}  // namespace

void require_values_suffice(Builder& builder, const std::vector<Rebinding>& names,
                            std::size_t opened) {
  const Buffers stored = stored_sources(names);
  for (const Rebinding& name : names) {
    const bool is_stored = stored.contains(name.stand_in.buffer);
    const bool is_read = name.stand_in.buffer->last_read > 0;
    const auto conflicts = [&](const std::shared_ptr<Buffer>& source) {
      if (is_stored && !source->read_only.empty()) return true;
      return is_older(builder, *source) &&
             (((is_read || is_stored) && source->last_store > opened) ||
              (is_stored && source->last_read > opened));
    };
    const auto is_shared = [&](const Rebinding& other) {
      return &other != &name && meet(name, other) &&
             (other.stand_in.buffer->last_read > 0 || stored.contains(other.stand_in.buffer));
    };
    const auto is_part = [](const std::optional<View>& view) { return view && !is_whole(*view); };
    if (std::ranges::any_of(sources_of(names, name), conflicts) ||
        (is_stored &&
         (std::ranges::any_of(names, is_shared) || std::ranges::any_of(name.lasts, is_part)))) {
      builder.refuse("this loop binds " + quoted(name.name) +
                     " to an array that has another name too, and stores to one of the two. Bind "
                     "it to a `.copy()`");
    }
  }
}

void note_possible_aliases(Builder& builder, const std::vector<Rebinding>& names) {
  const auto link = [](const std::shared_ptr<Buffer>& a, const std::shared_ptr<Buffer>& b) {
    a->possible_aliases.push_back(b);
    b->possible_aliases.push_back(a);
  };
  const Buffers stored = stored_sources(names);
  for (const Rebinding& name : names) {
    if (!name.after.buffer) continue;
    for (const std::shared_ptr<Buffer>& source : sources_of(names, name)) {
      if (!is_older(builder, *source) || !source->read_only.empty()) continue;
      link(name.after.buffer, source);
      if (stored.contains(source)) make_unreadable(builder, *source);
    }
    for (const Rebinding& other : names) {
      if (&other < &name && other.after.buffer && meet(name, other))
        link(name.after.buffer, other.after.buffer);
    }
  }
}

}  // namespace opwright::elaboration
