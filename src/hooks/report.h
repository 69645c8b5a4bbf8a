#pragma once

#include <atomic>
#include <compare>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace opwright {

/// One of the two operands of a product.
enum class MatrixSide : std::uint8_t { Left, Right };

/// What a matmul hook has computed so far, and what it was allowed to miss. Any thread may use it.
class Report {
 public:
  /// `batch` products of a `rows` by `inner` matrix and an `inner` by `columns` one.
  struct Product {
    std::string op;
    /// The file and line of the sum.
    std::string place;
    /// Whether it belongs to a derivative.
    bool is_backward = false;
    std::int64_t batch = 1;
    std::int64_t rows = 1;
    std::int64_t inner = 1;
    std::int64_t columns = 1;
    /// In a stock model: the path of its layer, and the operand that is a weight, if one is.
    std::string layer;
    std::optional<MatrixSide> weight;

    friend auto operator<=>(const Product&, const Product&) = default;
  };

  struct Entry {
    Product product;
    /// How often it ran.
    std::int64_t count = 0;
  };

  void add(const Product& product);
  void add_unreplaced(const std::string& op, const std::string& reason);
  /// Says that an op was called or traced under the hook, with or without a product.
  void note_call() { has_seen_a_call_.store(true, std::memory_order_relaxed); }
  /// Forgets the products, but not that there were calls.
  void clear();

  /// In the order in which they first ran.
  std::vector<Entry> entries() const;
  /// The reason, by op.
  std::map<std::string, std::string> unreplaced() const;
  bool has_seen_a_call() const { return has_seen_a_call_.load(std::memory_order_relaxed); }

 private:
  std::vector<Entry> entries_;
  std::map<Product, std::size_t> positions_;
  std::map<std::string, std::string> unreplaced_;
  std::atomic<bool> has_seen_a_call_ = false;
};

}  // namespace opwright
