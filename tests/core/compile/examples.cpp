#include "examples.h"

namespace opwright {

const std::map<std::string, Example>& examples() {
  static const std::map<std::string, Example> kExamples = {
      {"transposed_product", {{{"a", {5, 6}}, {"b", {6, 7}}}, R"(
  return (a @ b).T)"}},
      {"two_products", {{{"a", {5, 6}}, {"b", {6, 7}}, {"c", {5, 6}}, {"d", {6, 7}}}, R"(
  y = zeros((a.shape[0], b.shape[1]), a.dtype)
  for i, j, k in grid(a.shape[0], b.shape[1], a.shape[1]):
    y[i, j] += a[i, k] * b[k, j] - c[i, k] * d[k, j]
  return y)"}},
      {"chain_of_products", {{{"a", {9, 9}}, {"b", {9, 9}}, {"c", {9, 9}}}, R"(
  y = zeros((a.shape[0], c.shape[1]), a.dtype)
  for i, j, k, l in grid(*a.shape, *c.shape):
    y[i, l] += a[i, j] * b[j, k] * c[k, l]
  return y)"}},
      {"sampled_product", {{{"x", {9, 6}}, {"at", {5}, 8}, {"w", {6, 7}}}, R"(
  y = zeros((at.shape[0], w.shape[1]), x.dtype)
  for p, c, k in grid(at.shape[0], *w.shape):
    y[p, k] += (x[at[p], c] + x[at[p] + 1, c]) * w[c, k]
  return y)"}},
      {"strided_convolution", {{{"x", {21, 6}}, {"w", {3, 6, 7}}}, R"(
  y = zeros(((x.shape[0] - w.shape[0]) // 2 + 1, w.shape[2]), x.dtype)
  for p, r, c, k in grid(y.shape[0], *w.shape):
    y[p, k] += x[2 * p + r, c] * w[r, c, k]
  return y)"}},
      {"filter", {{{"x", {12}}, {"w", {3}}}, R"(
  y = zeros(x.shape[0] - w.shape[0] + 1, x.dtype)
  for p, r in grid(y.shape[0], w.shape[0]):
    y[p] += x[p + r] * w[r]
  return y)"}},
      {"clipped_window", {{{"x", {12}}}, R"(
  y = zeros(x.shape, x.dtype)
  for t in range(x.shape[0]):
    for u in range(max(0, t - 2), min(x.shape[0], t + 3)):
      y[t] += x[u] * x[t]
  return y)"}},
      {"groups", {{{"x", {2, 9, 5}}, {"w", {18, 9}}}, R"(
  y = zeros((w.shape[0], x.shape[2]), x.dtype)
  for k, c, p in grid(*w.shape, x.shape[2]):
    y[k, p] += w[k, c] * x[k // (w.shape[0] // x.shape[0]), c, p]
  return y)"}},
      {"interpolation", {{{"x", {8}}, {"at", {6}}}, R"(
  y = zeros(at.shape, x.dtype)
  for p, a in grid(at.shape[0], 2):
    place = 3 * at[p] + 3
    y[p] += (1 - abs(place - floor(place) - a)) * x.get(int(floor(place)) + a)
  return y)"}},
      {"choice", {{{"x", {12}}, {"sign", {6}}}, R"(
  y = zeros(sign.shape, x.dtype)
  for i in range(sign.shape[0]):
    y[i] = x[2 * i + (1 if sign[i] > 0 else 0)]
  return y)"}},
      {"normalisation", {{{"x", {20, 6}}}, R"(
  y = zeros(x.shape, x.dtype)
  for i, j in grid(*x.shape):
    y[i, j] = x[i, j] / sum(exp(x[i, k]) for k in range(x.shape[1]))
  return y)"}},
      {"scaled_rows", {{{"x", {20, 6}}, {"gain", {6}}}, R"(
  return x * exp(gain))"}},
      {"temporary", {{{"x", {5, 6}}}, R"(
  t = zeros(x.shape, x.dtype)
  for j, i in grid(x.shape[1], x.shape[0]):
    if x[i, j] > 0:
      t[i, j] = sqrt(x[i, j])
  return t + 1)"}},
      {"same_sum_twice", {{{"x", {5, 6}}}, R"(
  s = zeros(x.shape[0], x.dtype)
  t = zeros(x.shape[0], x.dtype)
  for i, j in grid(*x.shape):
    s[i] += x[i, j]
  for i, j in grid(*x.shape):
    t[i] += x[i, j]
  return s * sin(t))"}},
      {"same_sum_under_a_rule",
       {{{"x", {5, 6}}},
        R"(
  s = zeros(x.shape[0], x.dtype)
  t = zeros(x.shape[0], x.dtype)
  for i, j in grid(*x.shape):
    s[i] += x[i, j]
  for i, j in grid(*x.shape):
    t[i] += x[i, j]
  return square(s) * square(sin(t)))",
        R"(
def slope(x: Tensor, dy: Tensor):
  return 2 * x * dy
@ow.op(gradient=slope)
def square(x: Tensor):
  return x * x
@ow.op
)"}},
      {"same_sort_twice", {{{"x", {3, 40}}}, R"(
  return sort(x)[:, :5] * sort(x)[:, :5] + sort(x, reverse=True)[:, :5])"}},
      {"smallest_few", {{{"x", {40}}, {"count", {1}, 9}}, R"(
  return sort(x)[: count[0] + 1].sum())"}},
      {"segment_maximum", {{{"x", {12, 5}}, {"ids", {12}, 4}}, R"(
  y = full((5, x.shape[1]), -2.0, x.dtype)
  for i, d in grid(*x.shape):
    y[ids[i], d] = max(y[ids[i], d], x[i, d])
  return y)"}},
      {"ragged_sum", {{{"x", {9}}, {"lengths", {7}, 4}}, R"(
  y = zeros(lengths.shape, x.dtype)
  for b in range(lengths.shape[0]):
    for j in range(lengths[b]):
      y[b] += x[j] * x[b]
  return y)"}},
      {"no_terms", {{{"a", {5, 0}}, {"s", {5}}}, R"(
  y = zeros(s.shape, s.dtype)
  for i, k in grid(*a.shape):
    y[i] += a[i, k] * s[i]
  return y)"}},
      {"recurrent_layer", {{{"x", {4, 5, 6}}, {"w", {6, 6}}}, R"(
  y = zeros(x.shape, x.dtype)
  h = zeros(x.shape[1:], x.dtype)
  for t in range(x.shape[0]):
    h = tanh(x[t] @ w + h @ w)
    y[t] = h
  return y)"}},
      {"decay", {{{"x", {5, 6}}, {"a", {1}}}, R"(
  y = zeros(x.shape, x.dtype)
  for b in range(x.shape[0]):
    h = 0.0
    for t in range(x.shape[1]):
      h = a[0] * h + x[b, t]
      y[b, t] = h
      if h > 2:
        break
  return y)"}},
      {"swaps", {{{"x", {9}}, {"ids", {7}, 9}}, R"(
  y = x.copy()
  for t in range(ids.shape[0]):
    y[t], y[ids[t]] = y[ids[t]] * y[t], y[t]
  return y)"}},
      {"bad_index", {{{"x", {4}}, {"ids", {12}, 9}}, R"(
  return x[ids])"}},
  };
  return kExamples;
}

std::vector<std::string> example_names() {
  std::vector<std::string> names;
  for (const auto& [name, example] : examples()) names.push_back(name);
  return names;
}

}  // namespace opwright
