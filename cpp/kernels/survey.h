// What one look at a model's graph says of the work that we could take.
#pragma once

#include <ggml.h>

#include <set>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "kernels/attention.h"
#include "kernels/self_check.h"

namespace ssd::kernels {

struct Survey {
  std::vector<const ggml_tensor*> weights; // packable, in order of use
  std::vector<const ggml_tensor*> adapter_weights;
  std::vector<const ggml_tensor*> large_tables; // A pass only looks up some of their rows.
  std::unordered_map<const ggml_tensor*, CacheView> caches;
  std::set<AttentionShape> attention_shapes;

  void add(const KernelSet& kernels, const ggml_tensor& node);
  // Whether we can compute every node that touches a KV cache.
  [[nodiscard]] bool covers_caches() const;

private:
  std::unordered_set<const ggml_tensor*> written_;
  bool has_other_cache_use_ = false;
};

} // namespace ssd::kernels
