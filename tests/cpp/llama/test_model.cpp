// On a real model, named by SSD_TEST_MODEL.
#include <cmath>
#include <cstdlib>

#include "decode/sequences.h"
#include "kernels/support.h"
#include "llama/load.h"

namespace ssd::test {
namespace {

const Interrupt kNever = [] { return false; };

llama::LoadedModel load(const kernels::KernelSet* kernels) {
  const char* path = std::getenv("SSD_TEST_MODEL");
  CHECK(path != nullptr);
  return llama::load_model({.path = path, .context = 512, .branches = 3, .threads = 2}, kernels);
}

std::vector<float> copy_of(std::span<const float> logits) { return {logits.begin(), logits.end()}; }

double relative_error(std::span<const float> a, std::span<const float> b) {
  double error = 0;
  double size = 0;
  for (std::size_t i = 0; i < a.size(); ++i) {
    error += std::pow(a[i] - b[i], 2);
    size += std::pow(b[i], 2);
  }
  return std::sqrt(error / size);
}

struct Comparison {
  std::vector<float> adopted;
  std::vector<float> fresh;
};

// Rounds of forking, growing, an abandoned step and adoption leave the trunk's cells scattered.
Comparison fork_and_adopt(llama::LlamaModel& model) {
  const auto words = [&](const char* text) { return model.vocabulary().tokenize(text, false); };
  const std::array endings{words(" a big red dog"), words(" the old grey cat"),
                           words(" one small green bird")};
  std::vector<Token> text = words("When I opened the door this morning, I saw");
  Sequences sequences(model, 3);
  for (const int winner : {2, 0, 1, 2}) {
    std::vector<Token> rejected = text;
    rejected.insert(rejected.end(), {11, 12, 13});
    sequences.read(rejected, 1, kNever);

    std::array texts{text, text, text};
    for (int branch = 0; branch < 3; ++branch) {
      sequences.fork(1 + branch, text);
    }
    for (int step = 0; step < 4; ++step) {
      std::vector<Sequences::Extension> extensions;
      for (int branch = 0; branch < 3; ++branch) {
        texts.at(branch).push_back(endings.at(branch).at(step));
        extensions.push_back({1 + branch, texts.at(branch), 1});
      }
      int polls = 0;
      CHECK(sequences.extend(extensions, [&] { return step == 3 && ++polls > 100; }) == (step < 3));
    }
    text = texts.at(winner);
    sequences.adopt(text);
    CHECK(sequences.held(kTrunk).size() == text.size() - 1);
  }

  Comparison comparison;
  sequences.count_from(0);
  sequences.read(text, 1, kNever);
  CHECK(sequences.evaluations() == 1);
  comparison.adopted = copy_of(sequences.logits(0));
  sequences.clear();
  sequences.read(text, 1, kNever);
  comparison.fresh = copy_of(sequences.logits(0));
  return comparison;
}

TEST(an_adopted_fork_has_the_very_logits_of_a_fresh_run) {
  const auto [model, why_stock] = load(&kernels_or_skip());
  const auto [adopted, fresh] = fork_and_adopt(*model);
  CHECK(model->batch_invariant());
  CHECK(same_bits(adopted, fresh));
}

TEST(on_stock_kernels_it_has_them_within_rounding) {
  const auto [adopted, fresh] = fork_and_adopt(*load(nullptr).model);
  CHECK(relative_error(adopted, fresh) < 0.1);
}

TEST(wrong_kernels_are_caught_at_load) {
  kernels::KernelSet broken = kernels_or_skip();
  broken.matrix = [](kernels::WeightType type) {
    kernels::MatrixKernels matrix = kernels::native_kernels()->matrix(type);
    matrix.pack = [](const std::byte* /*rows*/, int /*depth*/, kernels::Panel /*panel*/) {};
    return matrix;
  };
  kernels::KernelSet inattentive = kernels_or_skip();
  inattentive.attend = [](const kernels::AttentionTask& task) {
    kernels::AttentionTask wrong = task;
    wrong.values = task.keys;
    kernels::native_kernels()->attend(wrong);
  };
  for (const kernels::KernelSet* kernels : {&broken, &inattentive}) {
    const auto [model, why_stock] = load(kernels);
    CHECK(model->kernels_name() == "stock" && !model->batch_invariant());
    CHECK(why_stock.find("disagreed") != std::string::npos);
  }
}

} // namespace
} // namespace ssd::test
