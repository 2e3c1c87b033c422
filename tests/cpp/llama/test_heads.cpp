// On the tiny heads in the folder SSD_TEST_HEADS.
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <sstream>

#include "decode/cache/kv_tree.h"
#include "decode/drafts/kinds.h"
#include "kernels/support.h"
#include "llama/load.h"
#include "llama/sampling_with.h"
#include "never.h"

namespace ssd::test {
namespace {

// The target reads all but the last token of `text`, and the head guesses `length` more.
Path chain_of(llama::LlamaModel& target, llama::LlamaModel& head, Tokens text, int length) {
  Request request;
  request.speculation.lookahead = length;
  request.prompt.assign(text.begin(), text.end());
  const std::unique_ptr<Draft> draft = make_head(head);
  const std::unique_ptr<Drafter> drafter =
      draft->start(request, llama::sampler_factory(sampling_with({}), target.vocabulary(), 0), 0);
  dynamic_cast<SteppedDrafter&>(*drafter).resume(text);

  target.give_states_for(&head);
  KvCache cache(target);
  KvTree kv(cache);
  kv.send_states_to([&](Tokens history, SharedState state) {
    drafter->observe({.history = history, .logits = {}, .state = std::move(state)});
  });
  kv.read(text.first(text.size() - 1), kNever);
  Path chain;
  while (length_of(chain) < length) {
    const std::optional<Guess> guess =
        dynamic_cast<SteppedDrafter&>(*drafter).guess(text, std::array{chain}, kNever).at(0);
    chain.push_back(guess ? guess->token() : -1);
    for (auto next = guess ? guess->next : nullptr; next; next = next->next) {
      chain.push_back(next->token());
    }
  }
  chain.resize(length);
  return chain;
}

TEST_CASE("a head drafts what llama-server drafts with the same files") {
  const char* named = std::getenv("SSD_TEST_HEADS");
  REQUIRE(named != nullptr);
  const std::filesystem::path folder = named;
  int compared = 0;
  std::ifstream recorded(folder / "heads.txt");
  for (std::string line; std::getline(recorded, line);) {
    std::istringstream fields(line);
    std::string target_name;
    std::string head_name;
    int length = 0;
    fields >> target_name >> head_name >> length;
    const std::vector<Token> tokens(std::istream_iterator<Token>(fields), {});
    const Path expected(tokens.begin() + length, tokens.end());
    for (const kernels::KernelSet* kernels : {kernels::native_kernels(), {}}) {
      const auto target =
          llama::load_model({.path = (folder / target_name).string(), .with_mtp_layers = true},
                            {.tokens = 512}, kernels)
              .model;
      const auto head =
          llama::load_model({.path = (folder / head_name).string(), .with_mtp_layers = true},
                            {.tokens = 512, .is_draft = true}, kernels, nullptr, target.get())
              .model;
      INFO(line, " on ", head->context()->kernels_name());
      const Path chain =
          chain_of(*target, *head, Tokens(tokens).first(length), length_of(expected));
      for (std::size_t i = 0; i < chain.size(); ++i) {
        CHECK(chain[i] == expected[i]);
      }
      compared += length_of(expected);
    }
  }
  REQUIRE(compared > 220);
}

} // namespace
} // namespace ssd::test
