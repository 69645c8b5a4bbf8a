// As many independent multiply-adds as the CPU can issue, on its widest vectors.

#if defined(__AVX512F__)
enum { kLanes = 16, kChains = 12 };
#elif defined(__AVX__)
enum { kLanes = 8, kChains = 12 };
#elif defined(__aarch64__)
enum { kLanes = 4, kChains = 24 };
#else
enum { kLanes = 4, kChains = 12 };
#endif

typedef float Vector __attribute__((vector_size(4 * kLanes)));

static volatile Vector factor, term, sink;

// Returns how many floating-point operations it did.
long spin(long steps) {
  const Vector a = factor + 0.999f, b = term + 0.1f;
  Vector chains[kChains];
  for (int i = 0; i < kChains; ++i) chains[i] = b * (float)i;
  for (long step = 0; step < steps; ++step) {
#pragma GCC unroll 24
    for (int i = 0; i < kChains; ++i) chains[i] = chains[i] * a + b;
  }
  for (int i = 0; i < kChains; ++i) sink = chains[i];
  return 2 * steps * kChains * kLanes;
}
