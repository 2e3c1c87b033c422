#include <pybind11/numpy.h>
#include <pybind11/stl.h>

#include <future>

#include "bindings/bindings.h"
#include "decode/cache/kv_tree.h"
#include "decode/drafts/draft.h"
#include "decode/simulated_target.h"
#include "llama/dry_run.h"
#include "llama/live_contexts.h"
#include "llama/load.h"

namespace ssd::bindings {
namespace {

using llama::LlamaModel;
using llama::LlamaVocabulary;

std::pair<std::shared_ptr<LlamaModel>, std::string>
load(const llama::WeightsSettings& weights, const llama::ContextSettings& context, bool our_kernels,
     const py::object& on_progress, const LlamaModel* target) {
  ReleasedGil without_gil;
  const auto progress = [&](float share) {
    if (!on_progress.is_none()) {
      without_gil.call(on_progress, share);
    }
  };
  auto [model, why_stock] = llama::load_model(
      weights, context, our_kernels ? kernels::native_kernels() : nullptr, progress, target);
  if (our_kernels && kernels::native_kernels() == nullptr) {
    why_stock = "ours are not written for this processor";
  }
  llama::free_at_exit(model->context());
  return {std::move(model), std::move(why_stock)};
}

// Returns the logits after each token from `start` on. No engine may be using the model.
py::array_t<float> all_logits(LlamaModel& model, const std::vector<Token>& text, int batch,
                              int start) {
  const ModelLimits limits = model.limits();
  if (start < 0 || start > length_of(text) || length_of(text) > limits.context) {
    throw std::invalid_argument("those positions are not in the text or the context");
  }
  py::array_t<float> logits({length_of(text) - start, limits.vocabulary});
  float* out = logits.mutable_data();
  const int most = std::min(limits.batch, 1 + kMaxLookahead);
  // The passes get their own thread, so that OpenMP's team ends with it (see reply_thread.h).
  const ReleasedGil without_gil;
  std::async(std::launch::async, [&] {
    KvCache cache(model);
    KvTree kv(cache);
    for (int done = start; done < length_of(text);) {
      const int count = std::min(std::clamp(batch, 1, most), length_of(text) - done);
      done += count;
      kv.evaluate_last(Tokens(text).first(done), count, [] { return false; });
      for (int i = 0; i < count; ++i) {
        out = std::ranges::copy(kv.logits(i).whole(), out).out;
      }
    }
    kv.keep({});
    model.context()->end_helpers();
  }).get();
  return logits;
}

void bind_vocabulary(const py::module_& module) {
  py::class_<llama::SpecialToken>(module, "SpecialToken")
      .def_readonly("token", &llama::SpecialToken::token)
      .def_property_readonly(
          "spelling", [](const llama::SpecialToken& self) { return lenient_text(self.spelling); })
      .def_readonly("is_control", &llama::SpecialToken::is_control)
      .def_readonly("ends_turn", &llama::SpecialToken::ends_turn)
      .def_readonly("strips_left", &llama::SpecialToken::strips_left)
      .def_readonly("strips_right", &llama::SpecialToken::strips_right);

  py::class_<LlamaVocabulary>(module, "Vocabulary")
      .def_property_readonly("bos", &LlamaVocabulary::bos)
      .def_property_readonly("eos", &LlamaVocabulary::eos)
      .def_property_readonly("sep", &LlamaVocabulary::sep)
      .def_property_readonly("adds_sep", &LlamaVocabulary::adds_sep)
      .def_property_readonly("adds_bos", &LlamaVocabulary::adds_bos)
      .def_property_readonly("adds_eos", &LlamaVocabulary::adds_eos)
      .def("spelling", [](const LlamaVocabulary& self,
                          Token token) { return lenient_text(self.spelling(token)); })
      .def("piece",
           [](const LlamaVocabulary& self, Token token) { return py::bytes(self.piece(token)); })
      .def_property_readonly("size", &LlamaVocabulary::size)
      .def("longest_spelling", &LlamaVocabulary::longest_spelling)
      .def("matches", &LlamaVocabulary::matches, "other"_a)
      .def("tokenize",
           py::overload_cast<std::string_view, bool>(&LlamaVocabulary::tokenize, py::const_),
           "text"_a, "control_tokens"_a, WithoutGil())
      .def("special_tokens", &LlamaVocabulary::special_tokens);
}

void bind_settings(const py::module_& module) {
  py::class_<llama::Offload>(module, "Offload")
      .def(py::init<llama::Device, int>(), "device"_a, "layers"_a);
  py::class_<llama::WeightsSettings>(module, "WeightsSettings")
      .def(py::init<std::string, std::vector<llama::Offload>, int, bool, bool, bool, bool>(),
           "path"_a, "offloads"_a = py::list(), "cpu_experts"_a = 0, "from_disk"_a = false,
           "with_mtp_layers"_a = false, "keeps_accents"_a = false, "is_locked"_a = false);
  py::class_<llama::ContextSettings>(module, "ContextSettings")
      .def(py::init<int, bool, int, std::vector<llama::Core>, std::string, bool, int, bool, int,
                    std::optional<std::size_t>, std::size_t, std::map<std::string, double>, bool>(),
           "tokens"_a, "is_draft"_a = false, "threads"_a = 1, "cores"_a = py::list(), "lora"_a = "",
           "steady_shapes"_a = false, "prefix_cache"_a = 0, "q8_cache"_a = false, "replies"_a = 1,
           "reduces_from"_a = py::none(), "expert_cache"_a = 0, "rope"_a = py::dict(),
           "reads_pictures"_a = false);
}

} // namespace

void bind_model(py::module_& module) {
  bind_vocabulary(module);
  bind_settings(module);
  py::class_<LlamaModel, std::shared_ptr<LlamaModel>>(module, "Model")
      .def_property_readonly("context",
                             [](const LlamaModel& self) { return self.limits().context; })
      .def_property_readonly("parameters",
                             [](const LlamaModel& self) { return self.limits().parameters; })
      .def_property_readonly("is_recurrent",
                             [](const LlamaModel& self) { return self.limits().recurrent; })
      .def_property_readonly(
          "is_head", [](const LlamaModel& self) { return self.limits().head != Head::None; })
      .def_property_readonly("drafts_ahead",
                             [](const LlamaModel& self) { return self.limits().drafts_ahead; })
      .def_property_readonly("kernels",
                             [](const LlamaModel& self) { return self.context()->kernels_name(); })
      .def(
          "lock_packed_weights",
          [](const LlamaModel& self) { return self.context()->lock_packed_weights(); },
          WithoutGil())
      .def_property_readonly("saved_form", &LlamaModel::saved_form)
      .def_property_readonly("vocabulary", &LlamaModel::vocabulary)
      .def_property_readonly(
          "metadata",
          [](const LlamaModel& self) { return lenient_texts(self.weights().metadata()); })
      .def_property_readonly("reused_graphs",
                             [](const LlamaModel& self) {
                               return llama_perf_context(&self.context()->handle()).n_reused;
                             })
      .def("cached_lengths", &LlamaModel::cached_lengths)
      .def("logits", all_logits, "tokens"_a, "batch"_a, "start"_a = 0);
  py::class_<SimulatedTarget, std::shared_ptr<SimulatedTarget>>(module, "SimulatedTarget")
      .def(py::init([](const LlamaModel& target) { return SimulatedTarget(target.limits()); }),
           "target"_a)
      .def_property_readonly("longest_pass",
                             [](const SimulatedTarget& self) { return self.limits().batch; })
      .def("load", &SimulatedTarget::load, "text"_a)
      .def("set_costs", &SimulatedTarget::set_costs, "pass_seconds"_a, "row_seconds"_a);
  py::class_<llama::DryRun>(module, "DryRun")
      .def(py::init([](const llama::Header& header, const llama::ContextSettings& context,
                       bool our_kernels, bool offloaded, const llama::DryRun* target) {
             const ReleasedGil without_gil;
             return llama::DryRun(header, context,
                                  our_kernels ? kernels::native_kernels() : nullptr, offloaded,
                                  target);
           }),
           "header"_a, "context"_a, "our_kernels"_a, "offloaded"_a, "target"_a = nullptr)
      .def_property_readonly("caches", &llama::DryRun::caches)
      .def_property_readonly("scratch", &llama::DryRun::scratch);
  module.attr("LONGEST_DRAFT_TEXT") = kLongestDraftText;
  module.def("load", load, "weights"_a, "context"_a, "our_kernels"_a, "progress"_a = py::none(),
             "target"_a = nullptr);
}

} // namespace ssd::bindings
