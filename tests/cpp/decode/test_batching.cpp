#include <doctest/doctest.h>

#include <list>

#include "decode/fixture.h"

namespace ssd::test {
namespace {

// Replies on one decoder, each of which is finished as soon as it ends.
class Company {
public:
  struct Member : Fixture::Run {
    Request request;
    std::uint64_t seed = 0;
    Reply* reply = nullptr; // until it has ended
    bool cancelled = false;
    bool paused = false;
    std::string error;
    int first_token_in = 0; // the step
  };

  explicit Company(Fixture& fixture) : fixture_(fixture) {}

  Member& join(const Request& request, const SamplerFactory& make_sampler = nullptr) {
    Member& member = members.emplace_back();
    member.request = request;
    member.seed = members.size();
    ReplyInputs inputs = Fixture::inputs_for(
        request, 0.8, member.seed, [&member] { return member.cancelled; }, member);
    inputs.paused = [&member] { return member.paused; };
    if (make_sampler) {
      inputs.sampler = make_sampler();
      inputs.make_sampler = make_sampler;
    }
    member.reply = &fixture_.decoder.start(std::move(inputs));
    return member;
  }

  void step() {
    fixture_.decoder.step();
    ++steps;
    for (Member& member : members) {
      if (member.first_token_in == 0 && !member.tokens.empty()) {
        member.first_token_in = steps;
      }
      try {
        if (member.reply != nullptr && member.reply->ended()) {
          member.summary = fixture_.decoder.finish(*std::exchange(member.reply, nullptr));
        }
      } catch (const std::runtime_error& error) {
        member.error = error.what();
      }
    }
  }

  [[nodiscard]] int running() const {
    return length_of(members) -
           static_cast<int>(std::ranges::count(members, nullptr, &Member::reply));
  }
  void run() {
    while (running() > 0) {
      step();
    }
  }
  // What it has said so far is what it would have said alone.
  [[nodiscard]] bool is_right(const Member& member) const {
    return member.tokens == expected_reply(fixture_.target.script, member.request.prompt,
                                           length_of(member.tokens), 0.8, member.seed);
  }
  [[nodiscard]] bool is_whole(const Member& member) const {
    return is_right(member) && length_of(member.tokens) == member.request.max_tokens;
  }

  std::list<Member> members;
  int steps = 0;

private:
  Fixture& fixture_;
};

constexpr Script kBatchTarget{.pass_ms = 20, .token_ms = 2, .replies = kMaxReplies};
constexpr Script kBatchDraft{
    .parameters = 0.1, .disagreement = 0.7, .pass_ms = 2, .token_ms = 0.2, .replies = kMaxReplies};

struct Load {
  double tokens_per_second;
  double proposed; // by one reply in one round
  int target_passes;
  int draft_passes;
};

Load under_load(int replies, const SpeculationOptions& options, const Script& target = kBatchTarget,
                const Script& draft = kBatchDraft) {
  constexpr int kTokens = 120;
  Script roomy = target;
  Script roomy_draft = draft;
  roomy.context = roomy_draft.context = 3000;
  Fixture fixture(roomy, roomy_draft);
  Company company(fixture);
  for (int index = 0; index < replies; ++index) {
    Request request = request_for({index, 2, 3}, kTokens, options.mode);
    request.speculation = options;
    company.join(request);
  }
  company.run();
  const Company::Member& first = company.members.front();
  return {.tokens_per_second = replies * kTokens / fixture.clock.now(),
          .proposed = static_cast<double>(first.summary.drafted_tokens) /
                      static_cast<double>(first.summary.rounds),
          .target_passes = fixture.target.passes,
          .draft_passes = fixture.draft.passes};
}

// Pauses, resumes and cancels some of the replies.
void disturb(Company& company, std::mt19937& random) {
  for (Company::Member& member : company.members) {
    member.paused = member.paused ? random() % 3 != 0 : random() % 30 == 0;
    member.cancelled = member.cancelled || (member.reply != nullptr && random() % 200 == 0);
  }
}

bool is_set_aside(const Company::Member& member) {
  return member.reply != nullptr && !member.tokens.empty() &&
         member.reply->kv.held() + 9 < length_of(member.request.prompt);
}

TEST_CASE("replies that come and go say what they would alone within the cache's cells") {
  std::ptrdiff_t set_aside = 0;
  for (unsigned seed = 0; seed < 48; ++seed) {
    std::mt19937 random(seed);
    const auto below = [&](int bound) { return static_cast<int>(random() % bound); };
    const bool has_head = seed % 4 == 1;
    const int slots = seed % 8 == 7 ? kMaxReplies : 2 + below(4);
    const Script target{.context = 200,
                        .period = below(3) == 0 ? 9 : 0,
                        .token_ms = 1.0 * below(2),
                        .prefix_cache = 150 * below(2),
                        .gives_states = has_head,
                        .replies = slots};
    Fixture fixture(target, {.context = below(3) == 0 ? 120 : 200,
                             .parameters = 0.1,
                             .disagreement = 0.3 * below(4),
                             .pass_ms = 0.2 + below(3),
                             .token_ms = 0.1,
                             .prefix_cache = has_head ? 0 : target.prefix_cache,
                             .head = has_head ? Head::FromFirstToken : Head::None,
                             .replies = slots});
    fixture.target.before_pass = [&](int /*pass*/) {
      REQUIRE(fixture.target.used_cells() <= target.context + target.prefix_cache + kMaxLookahead);
    };
    Company company(fixture);
    std::vector<Token> text = kPrompt;
    while (length_of(company.members) < 5 + slots || company.running() > 0) {
      if (length_of(company.members) < 5 + slots && company.running() < slots && below(3) == 0) {
        text.resize(1 + below(std::min(length_of(text), 100)));
        text.insert(text.end(), below(50), below(24));
        const Mode mode = kModes.at(below(4));
        Request request = request_for(text, 1 + below(50), mode);
        request.speculation = random_options(mode, random);
        request.threads.draft_reads_early = below(2) == 0;
        company.join(request);
      }
      disturb(company, random);
      set_aside += std::ranges::count_if(company.members, is_set_aside);
      company.step();
    }
    for (const Company::Member& member : company.members) {
      REQUIRE((member.cancelled ? company.is_right(member) : company.is_whole(member)));
      REQUIRE(member.error + member.summary.draft_failure == "");
    }
    REQUIRE(fixture.draft.used_cells() <= target.context + target.prefix_cache);
    fixture.decoder.reset();
    REQUIRE(fixture.target.used_cells() + fixture.draft.used_cells() == 0);
  }
  REQUIRE(set_aside > 0);
}

TEST_CASE("replies share each pass of both models") {
  for (const Mode mode : {Mode::Sd, Mode::Ssd, Mode::Auto}) {
    const Load alone = under_load(1, {.mode = mode});
    const Load four = under_load(4, {.mode = mode});
    CAPTURE(mode);
    REQUIRE(four.target_passes < 2 * alone.target_passes);
    // In `ssd` the draft steps for as long as the replies last, which is about twice as long.
    REQUIRE(four.draft_passes < (mode == Mode::Sd ? 2 : 2.5) * alone.draft_passes);
    REQUIRE(four.tokens_per_second > 1.6 * alone.tokens_per_second);
  }
}

TEST_CASE("proposals shorten as the batch grows and never cost speed") {
  double longer = kMaxLookahead;
  for (const int replies : {1, 4, 16}) {
    const Load load = under_load(replies, {.mode = Mode::Auto});
    REQUIRE(load.proposed < longer);
    REQUIRE(load.tokens_per_second >
            0.98 * under_load(replies, {.mode = Mode::Ar}).tokens_per_second);
    longer = load.proposed;
  }
}

TEST_CASE("columns go to the reply that is easier to guess") {
  Fixture fixture(kBatchTarget, std::nullopt);
  fixture.target.logits_after = [](Tokens text) {
    return scripted_logits({.period = text.front() == 0 ? 5 : 0}, text);
  };
  Company company(fixture);
  const Company::Member& easy = company.join(request_for({0, 1, 2, 3, 4}, 200, Mode::Auto));
  const Company::Member& hard = company.join(request_for({1, 1, 2, 3, 4}, 15, Mode::Auto));
  company.run();
  REQUIRE(easy.summary.drafted_tokens > 5 * easy.summary.rounds);
  REQUIRE(hard.summary.drafted_tokens < 2 * hard.summary.rounds);
}

TEST_CASE("past some size a batch stops waiting for the draft after a miss") {
  const Script target{.pass_ms = 20, .token_ms = 0.1, .replies = kMaxReplies};
  Script draft = kBatchDraft;
  draft.pass_ms = 4;
  const auto gain_from_waiting = [&](int replies) {
    const auto speed = [&](Fallback fallback) {
      return under_load(replies, {.mode = Mode::Ssd, .branches = 2, .fallback = fallback}, target,
                        draft)
          .tokens_per_second;
    };
    const double waiting = speed(Fallback::Draft);
    const double instant = speed(Fallback::Lookup);
    REQUIRE(speed(Fallback::Auto) > 0.93 * std::max(waiting, instant));
    return waiting / instant;
  };
  REQUIRE(gain_from_waiting(1) > 1.02);
  REQUIRE(gain_from_waiting(16) < 0.98);
}

TEST_CASE("a long prompt is read in pieces while the others go on") {
  Fixture fixture({.context = 1000, .replies = 3}, std::nullopt);
  Company company(fixture);
  const Company::Member& running = company.join(request_for(kPrompt, 100, Mode::Ar));
  company.step();
  const Company::Member& long_one = company.join(request_for(Path(600, 1), 1, Mode::Ar));
  company.step();
  const Company::Member& short_one = company.join(request_for(Path(20, 2), 1, Mode::Ar));
  while (long_one.reply != nullptr) {
    company.step();
    REQUIRE(fixture.target.last_pass_size <= 25);
  }
  REQUIRE(running.tokens.size() >= 24);
  REQUIRE(short_one.first_token_in <= 6);
  company.run();
}

TEST_CASE("replies that arrive together read their common prefix once") {
  Fixture fixture({.context = 400, .replies = 4}, std::nullopt);
  Company company(fixture);
  for (Token own = 0; own < 4; ++own) {
    company.join(request_for(joined(Path(300, 9), Path(10, own)), 5, Mode::Ar));
  }
  company.run();
  std::int64_t cached = 0;
  for (const Company::Member& member : company.members) {
    REQUIRE(company.is_whole(member));
    cached += member.summary.cached_prompt_tokens;
  }
  REQUIRE(fixture.target.inputs == 300 + 4 * (10 + 4));
  REQUIRE(cached == 3 * 300);
  REQUIRE(company.steps < 16); // all four fit, though only because they share
}

TEST_CASE("several conversations stay cached") {
  Fixture fixture({.replies = 2}, std::nullopt);
  std::array chats{Path(60, 1), Path(60, 2), Path(60, 3)};
  for (int turn = 0; turn < 3; ++turn) {
    for (Path& chat : chats) {
      const Fixture::Run run = fixture.run(request_for(chat, 10, Mode::Ar));
      REQUIRE(run.summary.cached_prompt_tokens == (turn > 0 ? length_of(chat) - 6 : 0));
      chat = joined(joined(chat, run.tokens), kPrompt);
    }
  }
}

TEST_CASE("replies that each fill the context are set aside and never cut short") {
  Script target = kBatchTarget;
  Script draft = kBatchDraft;
  target.context = draft.context = 150;
  Fixture fixture(target, draft);
  Company company(fixture);
  for (const Mode mode : kModes) {
    company.join(request_for(Path(20, static_cast<Token>(mode)), 130, mode));
  }
  company.run();
  for (const Company::Member& member : company.members) {
    REQUIRE(company.is_whole(member));
    REQUIRE(member.first_token_in < 9);
  }
}

class FailsAt final : public LogitsProcessor {
public:
  explicit FailsAt(int length) : length_(length) {}
  Result apply(Logits logits, Tokens history, int wanted) override {
    if (length_of(history) >= length_) {
      throw ConstraintError("planted");
    }
    return usual_.apply(logits, history, wanted);
  }

private:
  int length_;
  NoRepeatProcessor usual_;
};

TEST_CASE("a failed constraint or a cancellation or a pause touches only its own reply") {
  for (const Mode mode : kModes) {
    Fixture fixture(kBatchTarget, kBatchDraft);
    Company company(fixture);
    const Company::Member& failing = company.join(
        request_for({1}, 60, mode), [] { return Sampler(std::make_unique<FailsAt>(20), 0.8, 1); });
    Company::Member& cancelled = company.join(request_for({2}, 60, mode));
    Company::Member& paused = company.join(request_for({3}, 60, mode));
    const Company::Member& bystander = company.join(request_for({4}, 60, mode));
    fixture.target.before_pass = [&](int pass) {
      paused.paused = cancelled.cancelled = pass >= 12;
    };
    while (bystander.reply != nullptr) {
      company.step();
    }
    REQUIRE(company.is_whole(bystander));
    REQUIRE(bystander.summary.draft_failure.empty());
    REQUIRE(failing.error == "planted");
    REQUIRE(cancelled.summary.finish == Finish::Cancelled);
    REQUIRE(paused.tokens.size() < 60);
    REQUIRE(!fixture.decoder.step());

    fixture.target.before_pass = nullptr;
    paused.paused = false;
    company.run();
    REQUIRE(company.is_whole(paused));
  }
}

TEST_CASE("a pass that fails ends only the replies in it") {
  Fixture fixture(kBatchTarget, kBatchDraft);
  Company company(fixture);
  const Company::Member& running = company.join(request_for(kPrompt, 40, Mode::Ssd));
  company.step();
  const Company::Member& reading = company.join(request_for(Path(90, 1), 40, Mode::Ssd));
  fixture.target.before_pass = [&](int /*pass*/) {
    if (fixture.target.last_pass_size == 25) {
      throw std::runtime_error("planted");
    }
  };
  company.run();
  REQUIRE(reading.error == "planted");
  REQUIRE(company.is_whole(running));
}

TEST_CASE("when the draft fails every reply goes on and the next gets it back") {
  Fixture fixture(kBatchTarget, kBatchDraft);
  fixture.draft.before_pass = [&](int pass) {
    if (pass == 9) {
      ++fixture.draft.passes;
      throw std::runtime_error("planted");
    }
  };
  Company company(fixture);
  const Company::Member& early = company.join(request_for({1}, 100, Mode::Sd));
  company.join(request_for({2}, 100, Mode::Sd));
  while (fixture.draft.passes <= 9) {
    company.step();
  }
  const Company::Member& late = company.join(request_for({3}, 40, Mode::Sd));
  company.run();
  REQUIRE(std::ranges::all_of(company.members, [&](auto& each) { return company.is_whole(each); }));
  REQUIRE(early.summary.draft_failure == "planted");
  REQUIRE(late.summary.draft_failure.empty());
  REQUIRE(late.summary.draft_evaluations > 0);
}

} // namespace
} // namespace ssd::test
