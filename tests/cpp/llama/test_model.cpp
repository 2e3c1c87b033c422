// On a real model, named by SSD_TEST_MODEL.
#include <cmath>
#include <cstdlib>

#include "decode/cache/kv_tree.h"
#include "kernels/support.h"
#include "llama/load.h"
#include "never.h"

namespace ssd::test {
namespace {

llama::Loaded load(const kernels::KernelSet* kernels, bool steady_shapes = false,
                   bool is_draft = false) {
  const char* path = std::getenv("SSD_TEST_MODEL");
  REQUIRE(path != nullptr);
  return llama::load_model(
      {.path = path},
      {.tokens = 512, .is_draft = is_draft, .threads = 2, .steady_shapes = steady_shapes}, kernels);
}

// Counts the passes that reused the graph of the pass before.
int repeated_shapes(const llama::LlamaModel& model) {
  return llama_perf_context(&model.context()->handle()).n_reused;
}

std::vector<float> copy_of(Logits logits) { return {logits.whole().begin(), logits.whole().end()}; }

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

// Rounds of whole trees, grown branches and an abandoned step leave the winner's cells scattered.
Comparison fork_and_adopt(llama::LlamaModel& model) {
  const auto words = [&](const char* text) { return model.vocabulary().tokenize(text, false); };
  const std::array endings{words(" a big red dog"), words(" a big grey cat"),
                           words(" one small green bird")};
  std::vector<Token> text = words("When I opened the door this morning, I saw");
  KvCache cache(model);
  KvTree kv(cache);
  const auto cut_to = [&](int length) {
    std::vector<Path> paths;
    paths.reserve(endings.size());
    for (const Path& ending : endings) {
      paths.emplace_back(ending.begin(), ending.begin() + length);
    }
    return paths;
  };
  for (const int winner : {2, 0, 1, 2}) {
    std::vector<Path> tree = cut_to(3 - winner);
    tree.insert(tree.end(), {{}, {11}, {11, 12}, {11, 13}});
    kv.evaluate(text, tree, kNever);
    for (int length = 4 - winner; length <= 4; ++length) {
      int polls = 0;
      const auto abandon = [&] { return length == 4 && ++polls > 100; };
      REQUIRE(kv.evaluate(text, cut_to(length), abandon) == (length < 4));
    }
    text = joined(text, endings.at(winner));
  }
  REQUIRE(kv.keep(text) == length_of(text) - 1);

  Comparison comparison;
  const auto before = kv.evaluations.count;
  kv.evaluate(text, std::vector<Path>{{20, 22}, {}, {20}, {21}, {20, 23}}, kNever);
  REQUIRE(kv.evaluations.count - before == 5);
  comparison.adopted = copy_of(kv.logits(4));
  kv.keep({});
  kv.evaluate_last(joined(text, Path{20, 23}), 1, kNever);
  comparison.fresh = copy_of(kv.logits(0));
  return comparison;
}

TEST_CASE("an adopted fork has the very logits of a fresh run" * needs_kernels()) {
  const auto [model, why_stock] = load(kernels::native_kernels());
  const auto [adopted, fresh] = fork_and_adopt(*model);
  REQUIRE(model->context()->batch_invariant());
  REQUIRE(same_bits(adopted, fresh));
}

TEST_CASE("a shortlist keeps the bits of its own logits and drops the others" * needs_kernels()) {
  const auto [model, why_stock] = load(kernels::native_kernels(), false, true);
  KvCache cache(*model);
  KvTree kv(cache);
  const auto rows_with = [&, &model = model](const Path& shortlist) {
    model->set_shortlist(shortlist);
    kv.evaluate_last(Path{100, 200, 300}, 3, kNever);
    return std::array{copy_of(kv.logits(0)), copy_of(kv.logits(1)), copy_of(kv.logits(2))};
  };
  const std::array whole = rows_with({});
  Path many(1001);
  std::ranges::generate(many, [token = 0]() mutable { return token += 49; });
  for (const Path& shortlist : {Path{7, 49151, 0}, many, Path{49, 5}}) {
    const std::array rows = rows_with(shortlist);
    for (std::size_t row = 0; row < rows.size(); ++row) {
      std::vector<float> expected(whole[row].size(), -INFINITY);
      for (const Token token : shortlist) {
        expected[token] = whole[row][token];
      }
      REQUIRE(same_bits(rows[row], expected));
    }
  }
  REQUIRE(rows_with({}) == whole);
}

TEST_CASE("on stock kernels it has them within rounding") {
  const auto [adopted, fresh] = fork_and_adopt(*load(nullptr).model);
  REQUIRE(relative_error(adopted, fresh) < 0.1);
}

TEST_CASE("padding repeats shapes and changes no bit" * needs_kernels()) {
  const std::vector<std::vector<Path>> trees{{{}, {1}, {2}, {3}},
                                             {{}, {1}, {1, 2}, {1, 2, 3}, {1, 2, 3, 4}},
                                             {{}, {1}, {2}, {3}, {4}, {5}, {6}},
                                             {{}, {1}, {1, 2}, {1, 3}, {4}, {4, 5}}};
  std::array<std::vector<float>, 2> logits;
  for (const bool steady : {false, true}) {
    const auto [model, why_stock] = load(kernels::native_kernels(), steady);
    KvCache cache(*model);
    KvTree kv(cache);
    std::vector<Token> text{100, 200};
    kv.evaluate_last(text, 1, kNever);
    const int before = repeated_shapes(*model);
    for (const std::vector<Path>& tree : trees) {
      text.push_back(300);
      kv.evaluate(text, tree, kNever);
      std::ranges::copy(kv.logits(3).whole(), std::back_inserter(logits.at(steady ? 1 : 0)));
    }
    REQUIRE(repeated_shapes(*model) - before == (steady ? 3 : 0));
  }
  REQUIRE(same_bits(logits[0], logits[1]));
}

TEST_CASE("a smaller proposal keeps the held shape and plain decoding has none") {
  const auto [model, why_stock] = load(nullptr, true);
  KvCache cache(*model);
  KvTree kv(cache);
  std::vector<Token> text{100, 200};
  const auto size_for = [&, &model = model](const std::vector<Path>& tree) {
    text.push_back(300);
    kv.evaluate(text, tree, kNever);
    return model->held_size();
  };
  REQUIRE(size_for({{}}) == 0);
  REQUIRE(size_for({{}}) == 0);
  REQUIRE(size_for({{}, {1}, {2}, {3}}) == 8);
  const int before = repeated_shapes(*model);
  REQUIRE(size_for({{}, {1}}) == 8);
  REQUIRE(size_for({{}}) == 8);
  REQUIRE(repeated_shapes(*model) - before == 2);
}

TEST_CASE("padding leaves a sliding window narrow") {
  constexpr int kText = 300;
  const char* folder = std::getenv("SSD_TEST_HEADS");
  REQUIRE(folder != nullptr);
  const llama::ContextParts parts{
      .weights = std::make_shared<llama::Weights>(
          llama::WeightsSettings{.path = std::string(folder) + "/gemma4.gguf"}, false, nullptr),
      .settings = {.tokens = 512, .steady_shapes = true}};
  llama::ContextPlan plan = llama::plan_context(parts);
  std::ptrdiff_t fewest_cells = 0;
  plan.params.cb_eval_user_data = &fewest_cells;
  plan.params.cb_eval = [](ggml_tensor* node, bool is_asking, void* found) {
    if (!is_asking) {
      const ggml_tensor* listed = node->src[5];
      const std::span cells(static_cast<const int*>(listed->data), ggml_nelements(listed));
      auto& fewest = *static_cast<std::ptrdiff_t*>(found);
      fewest = std::min(fewest, std::ssize(cells) - std::ranges::count(cells, -1));
    }
    return node->op == GGML_OP_FLASH_ATTN_EXT;
  };
  llama::LlamaModel model(parts, plan);
  KvCache cache(model);
  KvTree kv(cache);
  const Path text(kText, 7);
  kv.read(all_but_last(text), kNever);
  for (int pass = 0; pass < 2; ++pass) { // The first lays the ballast.
    fewest_cells = kText;
    kv.evaluate(text, std::vector<Path>{{}, {1}}, kNever);
  }
  const int window = llama_model_n_swa(model.weights().handle());
  REQUIRE(fewest_cells > plan.style.ballast.cells);
  REQUIRE(fewest_cells <= window + plan.style.ballast.cells + kLargestPadded);
}

// Simulated: the line is the one that Metal logs, from the thread that waits for it.
TEST_CASE("a failure that is only logged fails the pass") {
  const auto [model, why_stock] = load(nullptr);
  ggml_log_callback log = nullptr;
  void* data = nullptr;
  llama_log_get(&log, &data);
  const auto fail = [&] {
    log(GGML_LOG_LEVEL_ERROR,
        "ggml_metal_synchronize: error: command buffer 0 failed with status 5\n", data);
    return false;
  };
  model->set_threads({.count = 1});
  KvCache cache(*model);
  KvTree kv(cache);
  REQUIRE_THROWS_WITH(kv.evaluate_last(Path{1, 2}, 1, fail), doctest::Contains("the GPU failed"));
}

const kernels::MatrixKernels& right_matrix() {
  return *kernels::native_kernels()->matrix(GGML_TYPE_Q4_0);
}

// The native kernels, with a fault in those for Q4_0.
template <auto Plant> kernels::KernelSet with_faulty_products() {
  kernels::KernelSet set = *kernels::native_kernels();
  set.matrix = [](ggml_type type) {
    static kernels::MatrixKernels faulty = right_matrix();
    Plant(faulty);
    return type == GGML_TYPE_Q4_0 ? &faulty : kernels::native_kernels()->matrix(type);
  };
  return set;
}

template <auto Plant> kernels::KernelSet with_faulty_attention() {
  kernels::KernelSet set = *kernels::native_kernels();
  set.attend = [](const kernels::AttentionTask& task) {
    kernels::AttentionTask wrong = task;
    Plant(wrong);
    kernels::native_kernels()->attend(wrong);
  };
  return set;
}

void pack_nothing(kernels::MatrixKernels& matrix) {
  matrix.pack = [](const std::byte* /*source*/, int /*blocks*/, kernels::Panel /*panel*/,
                   int /*row*/) {};
}

void lose_a_block_at_three_columns(kernels::MatrixKernels& matrix) {
  matrix.multiply = [](const kernels::Tile& tile) {
    kernels::Tile wrong = tile;
    wrong.blocks -= tile.column_count == 3 ? 1 : 0;
    right_matrix().multiply(wrong);
  };
}

void err_by_one_percent(kernels::MatrixKernels& matrix) {
  matrix.multiply = [](const kernels::Tile& tile) {
    right_matrix().multiply(tile);
    tile.columns[0].out[tile.first_row] *= 1.01F;
  };
}

void take_keys_for_values(kernels::AttentionTask& task) { task.values = task.keys; }
void scale_by_one_percent(kernels::AttentionTask& task) { task.scale *= 1.01F; }

TEST_CASE("wrong kernels are caught at load" * needs_kernels()) {
  for (const kernels::KernelSet& kernels :
       {with_faulty_products<pack_nothing>(), with_faulty_products<lose_a_block_at_three_columns>(),
        with_faulty_products<err_by_one_percent>(), with_faulty_attention<take_keys_for_values>(),
        with_faulty_attention<scale_by_one_percent>()}) {
    const auto [model, why_stock] = load(&kernels);
    REQUIRE(model->context()->kernels_name() == "stock");
    REQUIRE(!model->context()->batch_invariant());
    REQUIRE(why_stock.find("disagreed") != std::string::npos);
  }
}

} // namespace
} // namespace ssd::test
