// Keeps a stalled draft from holding up the target.
#pragma once

#include <functional>
#include <future>
#include <memory>
#include <thread>
#include <vector>

#include "decode/model.h"

namespace ssd {

// Wraps a model, whose passes then throw std::runtime_error once they are overdue.
class Watchdog final : public Model {
public:
  // A pass on the CPU can be interrupted. One `on_a_device` cannot, so it runs on another thread,
  // and is abandoned there if it stalls. `timeout` is in seconds, and a larger pass gets longer.
  Watchdog(std::shared_ptr<Model> model, bool on_a_device, double timeout = 5);
  Watchdog(const Watchdog&) = delete;
  Watchdog& operator=(const Watchdog&) = delete;
  ~Watchdog() override;

  [[nodiscard]] ModelLimits limits() const override { return limits_; }
  void set_threads(PassThreads threads) override { threads_ = threads; }
  void set_window(int tokens) override { window_ = tokens; }
  void set_shortlist(Tokens tokens) override { shortlist_.assign(tokens.begin(), tokens.end()); }
  bool evaluate(std::span<const Input> batch, const Interrupt& interrupt) override;
  [[nodiscard]] Logits logits(int index) const override { return model_->logits(index); }
  [[nodiscard]] Logits logits_after(int index, Tokens path) const override {
    return model_->logits_after(index, path);
  }
  [[nodiscard]] SharedState state(int index) const override { return model_->state(index); }
  int truncate(int sequence, int length) override;
  void fork(int from, int to, int begin, int end) override;
  [[nodiscard]] int resumable(int sequence, int length) const override {
    return pass_.valid() ? length : model_->resumable(sequence, length);
  }
  SavableCache* savable() override { return still_stalled() ? nullptr : model_->savable(); }

private:
  struct PassThread;

  bool evaluate_on_thread(std::span<const Input> batch, const Interrupt& interrupt,
                          const Interrupt& overdue);
  // Makes the deferred changes, once the stalled pass has ended.
  bool still_stalled();

  std::shared_ptr<Model> model_;
  ModelLimits limits_;
  double timeout_;
  double last_pass_seconds_ = 0;
  PassThreads threads_;
  int window_ = 0;
  std::vector<Token> shortlist_;

  std::shared_ptr<PassThread> pass_thread_; // Only a model on a device has one.
  std::thread thread_;
  std::future<bool> pass_;                      // It outlasts a call only if it has stalled.
  std::vector<std::function<void()>> deferred_; // Changes to the cache wait here meanwhile.
};

} // namespace ssd
