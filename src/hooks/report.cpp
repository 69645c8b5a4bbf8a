#include "hooks/report.h"

#include "support/locks.h"

namespace opwright {

void Report::add(const Product& product) {
  const auto lock = lock_tables();
  const auto [position, is_new] = positions_.try_emplace(product, entries_.size());
  if (is_new) entries_.push_back({product});
  ++entries_[position->second].count;
}

void Report::add_unreplaced(const std::string& op, const std::string& reason) {
  const auto lock = lock_tables();
  unreplaced_.try_emplace(op, reason);
}

void Report::clear() {
  const auto lock = lock_tables();
  entries_.clear();
  positions_.clear();
  unreplaced_.clear();
}

std::vector<Report::Entry> Report::entries() const {
  const auto lock = lock_tables();
  return entries_;
}

std::map<std::string, std::string> Report::unreplaced() const {
  const auto lock = lock_tables();
  return unreplaced_;
}

}  // namespace opwright
