// A model's weights on their devices. Any number of contexts may compute with them.
#pragma once

#include <llama-cpp.h>

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "llama/devices.h"
#include "llama/header.h"
#include "llama/vocabulary.h"

namespace ssd::llama {

struct Offload {
  Device device;
  int layers;
};

struct WeightsSettings {
  std::string path;
  // These devices take the last layers, in order, and the output counts as one layer. If they ask
  // for more layers than the model has, it is divided in their proportions.
  std::vector<Offload> offloads = {}; // NOLINT(readability-redundant-member-init): GCC would warn
  int cpu_experts = 0;                // The routed experts of this many first layers stay in RAM.
  bool from_disk = false; // The weights stay mapped from the file, which rules out our kernels.
  bool with_mtp_layers = false;
  bool keeps_accents = false; // The tokenizer strips none, whatever the file says.
  bool is_locked =
      false; // What llama.cpp holds stays in RAM. See also Context::lock_packed_weights.
};

// It is called with the share of the weights that has been read. If it throws, so does the loading.
using LoadProgress = std::function<void(float)>;

class Weights {
public:
  // llama.cpp does not repack weights that are for our kernels. Throws std::runtime_error.
  Weights(WeightsSettings settings, bool for_our_kernels, const LoadProgress& progress);
  // These weights have only their shapes, for a dry run. If they are `offloaded`, they say so, and
  // are still on no device.
  Weights(const Header& header, bool offloaded, bool with_mtp_layers);

  [[nodiscard]] bool have_values() const { return !settings_.path.empty(); }
  [[nodiscard]] llama_model* handle() const { return model_.get(); }
  [[nodiscard]] const WeightsSettings& settings() const { return settings_; }
  [[nodiscard]] const LlamaVocabulary& vocabulary() const { return vocabulary_; }

  // Returns a value of the file's header, or an empty string if it has none.
  [[nodiscard]] std::string setting(const std::string& key) const;
  [[nodiscard]] std::string architecture() const { return setting("general.architecture"); }
  // Returns all the values of the header that are not lists, as text.
  [[nodiscard]] std::map<std::string, std::string> metadata() const;
  [[nodiscard]] double experts_used() const;
  [[nodiscard]] bool has_recurrent_layers() const;

  [[nodiscard]] bool is_offloaded() const { return !settings_.offloads.empty(); }
  [[nodiscard]] bool uses_cpu() const;
  // Throws if a worker that holds some of the weights has been lost.
  void check_workers() const;
  // This is for the process's exit, after every context on the weights has been freed.
  void free() { model_.reset(); }

private:
  [[nodiscard]] llama_model_ptr load(bool for_our_kernels, const LoadProgress& progress) const;

  WeightsSettings settings_; // It comes first, because it keeps the workers connected.
  llama_model_ptr model_;
  LlamaVocabulary vocabulary_;
};

} // namespace ssd::llama
