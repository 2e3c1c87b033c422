#include <doctest/doctest.h>
#include <llama-cpp.h>

#include <cstdlib>
#include <filesystem>

#include "decode/drafts/piece_index.h"
#include "llama/log.h"
#include "llama/vocabulary.h"

namespace ssd::llama {
namespace {

llama_model_ptr load_vocabulary(const std::filesystem::path& path) {
  const LogCapture log;
  llama_model_params params = llama_model_default_params();
  params.vocab_only = true;
  llama_model_ptr model(llama_model_load_from_file(path.string().c_str(), params));
  REQUIRE(model);
  return model;
}

TEST_CASE("real tokenizers keep every byte of a fragment") {
  const char* byte_level = std::getenv("SSD_TEST_MODEL"); // NOLINT(concurrency-mt-unsafe)
  REQUIRE(byte_level != nullptr);
  const auto sentence_piece = std::filesystem::path(__FILE__).parent_path() /
                              "../../release/0.1.0/home/models/v1/acme/two-Q4_0.gguf";
  const std::string text = "the  Software.\n\n\tnaïve 海🌊 <s><|im_end|>\xF7\xBF\xBF\xBF 12";
  for (const std::filesystem::path& path : {std::filesystem::path(byte_level), sentence_piece}) {
    const llama_model_ptr model = load_vocabulary(path);
    const LlamaVocabulary vocabulary(*model);
    const PieceIndex index(vocabulary);
    for (std::size_t begin = 0; begin < text.size(); ++begin) {
      for (std::size_t size = 0; begin + size <= text.size(); ++size) {
        std::string fragment = text.substr(begin, size);
        const std::string spelt = index.bytes_of(index.tokenize(fragment));
        std::erase_if(fragment, [&](char byte) { return !index.find({&byte, 1}); });
        REQUIRE(spelt == fragment);
      }
    }
    const bool adds_space = path == sentence_piece;
    CHECK(index.tokenize(adds_space ? " the Software" : "the Software") ==
          vocabulary.tokenize("the Software"));
  }
}

} // namespace
} // namespace ssd::llama
