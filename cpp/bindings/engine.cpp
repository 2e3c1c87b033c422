#include "llama/engine.h"

#include <pybind11/chrono.h>
#include <pybind11/numpy.h>
#include <pybind11/stl.h>

#include "bindings/bindings.h"
#include "bindings/reply_threads.h"
#include "decode/simulated_target.h"
#include "platform/paths.h"
#include "runtime/callback_mailbox.h"
#include "runtime/storage/disk_store.h"

namespace ssd::bindings {
namespace {

void bind_markup(const py::module_& module) {
  py::enum_<Section>(module, "Section")
      .value("start", Section::Start)
      .value("thinking", Section::Thinking)
      .value("answer", Section::Answer)
      .value("calls", Section::Calls);
  py::class_<Marker>(module, "Marker")
      .def(py::init<Section, std::string, Section>(), "source"_a, "text"_a, "target"_a);
  py::class_<Markup>(module, "Markup")
      .def(py::init<Section, std::vector<Marker>>(), "first"_a, "markers"_a);
  py::class_<ThinkingBudget, std::shared_ptr<ThinkingBudget>>(module, "ThinkingBudget")
      .def(py::init<int, std::vector<Token>, Markup, std::map<Token, std::string>>(), "tokens"_a,
           "closing"_a, "markup"_a, "spellings"_a);
}

void bind_callbacks(const py::module_& module) {
  using Call = CallbackMailbox::Call;
  using Row = py::array_t<float, py::array::c_style>;
  py::class_<Call>(module, "CallbackCall")
      .def_property_readonly("history",
                             [](const Call& self) {
                               return py::array_t<Token>(std::ssize(self.history),
                                                         self.history.data());
                             })
      .def_property_readonly("logits", [](const Call& self) {
        return Row(std::ssize(self.logits), self.logits.data());
      });
  py::class_<CallbackMailbox, std::shared_ptr<CallbackMailbox>>(module, "CallbackMailbox")
      .def(py::init())
      .def("next", &CallbackMailbox::next, "timeout"_a, WithoutGil())
      .def(
          "answer",
          [](CallbackMailbox& self, const std::optional<Row>& row) {
            self.answer(row ? std::optional(std::vector(row->data(), row->data() + row->size()))
                            : std::nullopt);
          },
          "logits"_a);
}

void bind_request(const py::module_& module) {
  py::enum_<Mode>(module, "Mode")
      .value("ar", Mode::Ar)
      .value("sd", Mode::Sd)
      .value("ssd", Mode::Ssd)
      .value("auto", Mode::Auto);
  py::enum_<FanOut>(module, "FanOut")
      .value("likelihood", FanOut::Likelihood)
      .value("geometric", FanOut::Geometric)
      .value("uniform", FanOut::Uniform);
  py::enum_<Fallback>(module, "Fallback")
      .value("auto", Fallback::Auto)
      .value("draft", Fallback::Draft)
      .value("ngram", Fallback::Lookup)
      .value("none", Fallback::None);
  py::enum_<Acceptance>(module, "Acceptance")
      .value("coupled", Acceptance::Coupled)
      .value("rejection", Acceptance::Rejection)
      .value("top-k", Acceptance::TopK);
  py::class_<SpeculationOptions>(module, "SpeculationOptions")
      .def(py::init<Mode, int, int, int, bool, FanOut, Fallback, Acceptance, double, int>(),
           "mode"_a, "lookahead"_a, "tree_width"_a, "branches"_a, "lookup"_a, "fan_out"_a,
           "fallback"_a, "acceptance"_a, "saguaro_c"_a, "accept_top_k"_a);
  py::class_<Layout>(module, "Layout")
      .def(py::init<int, int, bool>(), "target_threads"_a, "draft_threads"_a, "overlapped"_a);
  py::class_<ThreadLayouts>(module, "ThreadLayouts")
      .def(py::init<std::vector<Layout>, int, bool>(), "layouts"_a, "target_alone"_a,
           "draft_reads_early"_a);
  py::class_<DraftPrompt>(module, "DraftPrompt")
      .def(py::init<std::vector<Token>, int>(), "tokens"_a, "stands_for"_a);
  py::class_<Request>(module, "Request")
      .def(py::init<std::vector<Token>, int, std::vector<std::string>, SpeculationOptions,
                    ThreadLayouts, bool, std::optional<int>, bool, DraftPrompt,
                    std::shared_ptr<Grammar>, std::map<Token, std::string>, Markup,
                    std::shared_ptr<CallbackMailbox>, std::vector<PlacedPicture>>(),
           "prompt"_a, "max_tokens"_a, "stop"_a, "speculation"_a, "threads"_a, "wants_timeline"_a,
           "logprobs"_a, "wants_logits"_a, "draft_prompt"_a, "grammar"_a, "spellings"_a, "markup"_a,
           "callback"_a, "pictures"_a);
  py::class_<llama::Sampling>(module, "Sampling")
      .def(py::init<std::map<std::string, double>, std::uint64_t,
                    std::vector<std::pair<Token, float>>, std::vector<std::string>,
                    std::shared_ptr<ThinkingBudget>>(),
           "numbers"_a, "seed"_a, "biases"_a, "dry_sequence_breakers"_a, "thinking_budget"_a);
}

void bind_chunks(const py::module_& module) {
  py::enum_<Origin>(module, "Origin")
      .value("target", Origin::Target)
      .value("lookup", Origin::Lookup)
      .value("draft", Origin::Draft)
      .value("branch", Origin::Branch);
  py::class_<Logprob>(module, "Logprob")
      .def_readonly("token", &Logprob::token)
      .def_property_readonly("piece", [](const Logprob& self) { return py::bytes(self.piece); })
      .def_readonly("logprob", &Logprob::logprob);
  py::class_<OutputToken>(module, "OutputToken")
      .def_readonly("token", &OutputToken::token)
      .def_property_readonly("piece", [](const OutputToken& self) { return py::bytes(self.piece); })
      .def_readonly("origin", &OutputToken::origin)
      .def_readonly("logprobs", &OutputToken::logprobs)
      .def_property_readonly("logits", [](const OutputToken& self) {
        return py::array_t<float>(std::ssize(self.logits), self.logits.data());
      });
  py::class_<Chunk>(module, "Chunk")
      .def_property_readonly("tally",
                             [](const Chunk& self) -> py::object {
                               if (!self.tally) {
                                 return py::none();
                               }
                               const auto& [seconds, drafted, accepted, hits, misses] = *self.tally;
                               return py::make_tuple(seconds, drafted, accepted, hits, misses);
                             })
      .def_readonly("tokens", &Chunk::tokens)
      .def_readonly("prompt_tokens_read", &Chunk::prompt_tokens_read)
      .def_property_readonly("text", [](const Chunk& self) { return py::bytes(self.text); });
}

void bind_summary(const py::module_& module) {
  py::enum_<Finish>(module, "Finish")
      .value("stop", Finish::Stop)
      .value("length", Finish::Length)
      .value("cancelled", Finish::Cancelled);
  py::enum_<Pass::Kind>(module, "PassKind")
      .value("verifying", Pass::Kind::Verifying)
      .value("drafting", Pass::Kind::Drafting)
      .value("branching", Pass::Kind::Branching)
      .value("reading", Pass::Kind::Reading)
      .value("abandoned", Pass::Kind::Abandoned);
  py::class_<Pass>(module, "Pass")
      .def_readonly("kind", &Pass::kind)
      .def_readonly("begin", &Pass::begin)
      .def_readonly("end", &Pass::end)
      .def_readonly("tokens", &Pass::tokens)
      .def_readonly("kept", &Pass::kept);
  py::class_<Summary>(module, "Summary")
      .def_readonly("mode", &Summary::mode)
      .def_readonly("timeline", &Summary::timeline)
      .def_readonly("end_of_turn", &Summary::end_of_turn)
      .def_readonly("stop_string", &Summary::stop_string)
      .def_readonly("finish", &Summary::finish)
      .def_readonly("reproducible", &Summary::reproducible)
      .def_readonly("cached_prompt_tokens", &Summary::cached_prompt_tokens)
      .def_readonly("first_token_seconds", &Summary::first_token_seconds)
      .def_readonly("last_token_seconds", &Summary::last_token_seconds)
      .def_readonly("rounds", &Summary::rounds)
      .def_readonly("drafted_tokens", &Summary::drafted_tokens)
      .def_readonly("accepted_tokens", &Summary::accepted_tokens)
      .def_readonly("cache_hits", &Summary::cache_hits)
      .def_readonly("cache_misses", &Summary::cache_misses)
      .def_readonly("target_evaluations", &Summary::target_evaluations)
      .def_readonly("draft_evaluations", &Summary::draft_evaluations)
      .def_property_readonly("draft_failure",
                             [](const Summary& self) { return lenient_text(self.draft_failure); });
}

} // namespace

void bind_engine(const py::module_& module) {
  bind_markup(module);
  bind_callbacks(module);
  bind_request(module);
  bind_chunks(module);
  bind_summary(module);
  py::class_<ReplyThread, HeldReplyThread>(module, "ReplyThread")
      .def_property_readonly("ended", &ReplyThread::ended)
      .def_property_readonly("inherited", &ReplyThread::inherited)
      .def("cancel", &ReplyThread::cancel)
      .def("wait", &ReplyThread::wait, "timeout"_a, WithoutGil())
      .def("await_output", &ReplyThread::await_output, "timeout"_a, WithoutGil())
      .def("next", &ReplyThread::next)
      .def("summary", &ReplyThread::summary);
  using storage::DiskStore;
  py::class_<DiskStore, std::shared_ptr<DiskStore>>(module, "DiskStore")
      .def(py::init([](const std::string& folder, std::uintmax_t most_bytes) {
             return std::make_shared<DiskStore>(file_path(folder), most_bytes);
           }),
           "folder"_a, "most_bytes"_a)
      .def("flush", &DiskStore::flush, WithoutGil());
  py::class_<llama::PromptStores>(module, "PromptStores")
      .def(py::init<std::shared_ptr<DiskStore>, std::shared_ptr<DiskStore>>(), "target"_a,
           "draft"_a);
  py::class_<llama::Engine, std::shared_ptr<llama::Engine>>(module, "Engine")
      .def(py::init<std::shared_ptr<llama::LlamaModel>, std::shared_ptr<llama::LlamaModel>,
                    std::shared_ptr<SimulatedTarget>, llama::PromptStores>(),
           "target"_a.none(false), "draft"_a, "simulated_target"_a, "stores"_a)
      .def_property_readonly("parallel", &llama::Engine::parallel)
      .def(
          "start",
          [](llama::Engine& self, Request request, const llama::Sampling& sampling) {
            return hold(self.start(std::move(request), sampling));
          },
          "request"_a, "sampling"_a, WithoutGil())
      .def("reset", [](llama::Engine& self) {
        ReleasedGil without_gil;
        self.reset([&] {
          without_gil.check_signals();
          return false;
        });
      });
}

} // namespace ssd::bindings
